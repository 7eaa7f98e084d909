cudacluster_library(transport_node SOURCES node.c USES cc_transport)
add_executable(transport_remote remote.c)
target_link_libraries(transport_remote PRIVATE transport_node)
add_executable(transport_measure measure.c)
target_link_libraries(transport_measure PRIVATE transport_node)

cudacluster_library(transport_fixture SOURCES fixture.c scenarios.c USES transport_node test_support)
add_dependencies(transport_fixture transport_remote)

cudacluster_test(transport_open SOURCES test_open.c USES transport_fixture)
cudacluster_test(transport_host SOURCES test_host.c USES transport_fixture)
cudacluster_test(transport_silence SOURCES test_silence.c USES transport_fixture)
cudacluster_test(transport_staged SOURCES test_staged.c USES transport_fixture fake_cuda_support)
cudacluster_test(transport_gpu SOURCES test_gpu.c USES transport_fixture LABELS gpu)
