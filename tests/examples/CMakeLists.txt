cudacluster_library(test_matrix SOURCES matrix.c USES test_support)
cudacluster_test(npy SOURCES test_npy.c USES test_matrix example_npy)

cudacluster_library(test_clusters SOURCES clusters.c USES test_matrix PkgConfig::JANSSON m)
add_dependencies(test_clusters cholesky fft hello kmeans make-blobs server cudacluster_cli
                 cudacluster-scheduler)
cudacluster_test(example_usage SOURCES test_usage.c USES test_clusters)

# The same tests run on host workers and on GPU workers.
foreach(suite IN ITEMS examples digits)
    cudacluster_test(${suite} SOURCES test_${suite}.c on_host.c USES test_clusters)
    cudacluster_test(${suite}_gpu SOURCES test_${suite}.c on_gpu.c USES test_clusters cc_device
                     LABELS gpu)
endforeach()
