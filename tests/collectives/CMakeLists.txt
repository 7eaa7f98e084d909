add_library(member_plugin MODULE member_plugin.c)
target_link_libraries(member_plugin PRIVATE cc_headers cc_test_gate ${CMAKE_DL_LIBS})
set_target_properties(member_plugin PROPERTIES PREFIX "")

cudacluster_library(collective_cases SOURCES common_cases.c fixture.c USES testbed)
add_dependencies(collective_cases member_plugin)

cudacluster_test(collectives_reduction SOURCES test_reduction.c USES cc_collectives)
cudacluster_test(collectives_communicators SOURCES test_communicators.c USES collective_cases)
cudacluster_test(collectives_host SOURCES test_host.c USES collective_cases)
cudacluster_test(collectives_double SOURCES test_double.c USES collective_cases)
cudacluster_test(collectives_gpu SOURCES test_gpu.c USES collective_cases LABELS gpu)
