cudacluster_library(cc_gpu_helper SOURCES gpu_helper.c USES cc_launcher cc_device)
