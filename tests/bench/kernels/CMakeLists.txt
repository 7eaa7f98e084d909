# The benchmarks take only the base library's inline headers. Linking it would put a second
# cc_last_error() in front of the shared library's.
add_library(bench_kernels STATIC host_kernels.c)
target_include_directories(bench_kernels PUBLIC . ${PROJECT_SOURCE_DIR}/common/base)

add_library(bench_plugin MODULE bench_plugin.c)
target_link_libraries(bench_plugin PRIVATE bench_kernels cc_headers)
set_target_properties(bench_plugin PROPERTIES PREFIX "")

# Whatever launches kernels links this too, and exports its symbols.
add_library(bench_twins OBJECT twins.c)
target_include_directories(bench_twins PRIVATE ${PROJECT_SOURCE_DIR}/tests/fake_cuda)
target_link_libraries(bench_plugin PRIVATE bench_twins)

if(NOT CUDACLUSTER_HAVE_CUDA)
    target_sources(bench_kernels PRIVATE gpu_absent.c)
    return()
endif()

target_sources(bench_kernels PRIVATE gpu_driver.c gpu_launch.c)
cudacluster_embed_kernels(bench_kernels gpu_launch.c kernels.h)
target_link_libraries(bench_kernels PRIVATE ${CMAKE_DL_LIBS})
