# These units of the extension modules use nothing of Python.
cudacluster_test(graph_order
    SOURCES test_order.c ${PROJECT_SOURCE_DIR}/python/extension/client/graph/order.c)
cudacluster_test(graph_blake2b
    SOURCES test_blake2b.c ${PROJECT_SOURCE_DIR}/python/extension/client/graph/blake2b.c)
