cudacluster_library(cc_memory
    SOURCES disk_queue.c disk_tier.c extent_map.c host_tier.c loose_blocks.c memory_plan.c spill_file.c
            tiers.c work_queue.c
    USES cc_os cc_config cc_device)
target_include_directories(cc_memory SYSTEM PRIVATE ${XXHASH_INCLUDE_DIRS})
