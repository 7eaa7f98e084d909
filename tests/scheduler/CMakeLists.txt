cudacluster_test(scheduling SOURCES test_scheduling.c USES test_simulator)
