cudacluster_test(server SOURCES test_server.c USES cc_scheduler)
cudacluster_test(checkpoint_file SOURCES test_checkpoint_file.c USES cc_scheduler)
