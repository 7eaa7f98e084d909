add_library(slow_disk MODULE slow_disk.c)
target_link_libraries(slow_disk PRIVATE cc_test_gate ${CMAKE_DL_LIBS})
set_target_properties(slow_disk PROPERTIES PREFIX "")

add_library(unmanaged_plugin MODULE unmanaged_plugin.c)
target_link_libraries(unmanaged_plugin PRIVATE cc_headers cc_test_gate)
set_target_properties(unmanaged_plugin PROPERTIES PREFIX "")

add_library(home_plugin MODULE home_plugin.c)
target_link_libraries(home_plugin PRIVATE cc_headers)
set_target_properties(home_plugin PROPERTIES PREFIX "")

add_library(value_plugin MODULE value_plugin.c)
target_link_libraries(value_plugin PRIVATE cc_headers)
set_target_properties(value_plugin PROPERTIES PREFIX "")

cudacluster_library(spilling_cases
    SOURCES disk_cases.c graph_cases.c home_cases.c pool_cases.c pressure.c task_cases.c
            tier_cases.c value_cases.c
    USES testbed)
add_dependencies(spilling_cases home_plugin unmanaged_plugin value_plugin slow_disk)

cudacluster_test(spilling_host SOURCES test_host.c USES spilling_cases)
cudacluster_test(spilling_double SOURCES test_double.c USES spilling_cases)
cudacluster_test(spilling_mounts SOURCES test_mounts.c USES spilling_cases)
# TSan's shadow memory is the process's own, and several times the size of the objects.
if(NOT CUDACLUSTER_SANITIZE MATCHES thread)
    cudacluster_test(spilling_unmanaged SOURCES test_unmanaged.c USES spilling_cases)
endif()
cudacluster_test(spilling_gpu SOURCES test_gpu.c USES spilling_cases LABELS gpu)
# It takes all of the GPU's memory.
set_tests_properties(spilling_gpu PROPERTIES RUN_SERIAL TRUE)
