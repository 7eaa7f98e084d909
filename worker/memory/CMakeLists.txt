cudacluster_library(cc_memory
    SOURCES memory_plan.c
    USES cc_base cc_config cc_device)
