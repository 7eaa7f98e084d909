cudacluster_library(cc_memory
    SOURCES copy_queue.c disk_lane.c disk_tier.c errands.c extent_map.c host_tier.c memory_plan.c
            spill_file.c tiers.c
    USES cc_base cc_config cc_device)
target_include_directories(cc_memory SYSTEM PRIVATE ${XXHASH_INCLUDE_DIRS})
