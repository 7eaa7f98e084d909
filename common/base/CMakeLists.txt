cudacluster_library(cc_base
    SOURCES array.c bytes.c clock.c file.c heap.c host_port.c id_map.c id_table.c log.c mpool.c
            pages.c sized.c status.c text.c text_map.c
    USES cc_headers Threads::Threads)
target_compile_definitions(cc_base PRIVATE CUDACLUSTER_VERSION="${PROJECT_VERSION}")
