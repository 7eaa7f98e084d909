cudacluster_library(cc_os
    SOURCES cgroup.c close_on_fork.c descriptors.c doorbell.c library.c network.c ram.c signals.c
            thread.c
    USES cc_base ${CMAKE_DL_LIBS})
