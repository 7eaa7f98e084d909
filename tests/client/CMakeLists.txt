cudacluster_library(client_cases
    SOURCES client_fixture.c function_cases.c gang_cases.c load_cases.c loan_cases.c
            loss_fixture.c misuse_cases.c
            object_cases.c recall_cases.c scheduling_cases.c share_cases.c stream_cases.c
            task_cases.c wait_cases.c
    USES cc_client test_plugin_support test_support PkgConfig::JANSSON ${CMAKE_DL_LIBS})
add_dependencies(client_cases cudacluster-scheduler cudacluster-worker)

add_library(trap_plugin MODULE trap_plugin.c)
target_link_libraries(trap_plugin PRIVATE cc_headers)
set_target_properties(trap_plugin PROPERTIES PREFIX "")
add_dependencies(client_cases trap_plugin)

cudacluster_test(client SOURCES test_client.c USES client_cases)
target_link_options(test_client PRIVATE LINKER:--wrap=thread_spin_span)
cudacluster_test(client_endings SOURCES test_client_endings.c USES client_cases)
cudacluster_test(client_losses SOURCES test_client_losses.c USES client_cases)
cudacluster_test(client_dying SOURCES test_client_dying.c USES client_cases)
cudacluster_test(client_huge SOURCES test_client_huge.c USES client_cases)
cudacluster_test(snapshots SOURCES test_snapshots.c USES cc_client)
cudacluster_test(client_gpu SOURCES test_client_gpu.c USES client_cases LABELS gpu)

if(CUDACLUSTER_HAVE_CUDA)
    cudacluster_test(client_cuda SOURCES test_client_cuda.c USES client_cases fake_cuda_support)
endif()
