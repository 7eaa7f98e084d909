cudacluster_library(cc_protocol
    SOURCES batch.c property_table.c recording_image.c resources.c
    USES cc_base PkgConfig::MSGPACK)
