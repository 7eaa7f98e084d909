cudacluster_library(cc_zmq
    SOURCES connection.c contact.c dialer.c key.c listener.c socket.c
    USES cc_channel cc_os cc_protocol PkgConfig::JANSSON PkgConfig::ZMQ)
