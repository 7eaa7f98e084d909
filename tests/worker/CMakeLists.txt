cudacluster_test(worker_core SOURCES test_worker_core.c USES test_simulator)
