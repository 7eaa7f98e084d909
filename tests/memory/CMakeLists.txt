cudacluster_test(memory_plan SOURCES test_memory_plan.c USES cc_memory)
