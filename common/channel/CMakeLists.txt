cudacluster_library(cc_channel SOURCES channel.c channel_set.c handshake.c ring.c USES cc_os)
