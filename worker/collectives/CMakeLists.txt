cudacluster_library(cc_collectives
    SOURCES collectives.c communicator.c communicator_cache.c host_algorithms.c mailbox.c
            operation.c participant.c reduction.c run.c
    USES cc_device cc_peer)
# At -O2, GCC vectorizes no loop that needs a check for overlap.
set_property(SOURCE reduction.c PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
