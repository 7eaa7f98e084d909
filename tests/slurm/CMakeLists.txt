cudacluster_test(slurm SOURCES slurm.c test_slurm.c USES hosts DEPENDS kmeans make-blobs)
