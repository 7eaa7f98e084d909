cudacluster_library(recording_cases SOURCES recording_cases.c script.c USES testbed)

cudacluster_test(recording_cuts SOURCES test_cuts.c USES cc_client)
cudacluster_test(recording_images SOURCES test_images.c USES cc_worker)
cudacluster_test(recording_host SOURCES test_host.c USES recording_cases)
cudacluster_test(recording_double SOURCES test_double.c USES recording_cases)
cudacluster_test(recording_gpu SOURCES test_gpu.c USES recording_cases LABELS gpu)
