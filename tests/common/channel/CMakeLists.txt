cudacluster_test(channel SOURCES test_channel.c USES cc_channel)
