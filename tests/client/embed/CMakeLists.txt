add_library(hosted_functions OBJECT functions.c)
target_link_libraries(hosted_functions PUBLIC cc_headers ${CMAKE_DL_LIBS})

# Built as a user would build it, against the shared library.
add_executable(hosted_application application.c)
target_link_libraries(hosted_application PRIVATE cudacluster hosted_functions)

add_library(kernel_twins MODULE kernel_twins.c)
set_target_properties(kernel_twins PROPERTIES PREFIX "")

cudacluster_library(hosted_cases
    SOURCES hosted_fixture.c kernel_cases.c worker_cases.c $<TARGET_OBJECTS:hosted_functions>
    USES cc_client test_plugin_support test_support)
add_dependencies(hosted_cases cudacluster-scheduler hosted_application kernel_twins)

cudacluster_test(hosted SOURCES test_hosted.c USES hosted_cases fake_cuda_support)
cudacluster_test(kernels SOURCES test_kernels.c USES hosted_cases fake_cuda_support)
cudacluster_test(properties SOURCES test_properties.c USES hosted_cases)
cudacluster_test(hosted_gpu SOURCES test_hosted_gpu.c USES hosted_cases LABELS gpu)
