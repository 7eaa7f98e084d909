cudacluster_library(transport_node SOURCES node.c USES cc_transport)
add_executable(transport_remote remote.c)
target_link_libraries(transport_remote PRIVATE transport_node)
cudacluster_library(transport_fixture SOURCES fixture.c USES transport_node test_support)
add_dependencies(transport_fixture transport_remote)

cudacluster_test(transport_host SOURCES test_host.c scenarios.c USES transport_fixture)
