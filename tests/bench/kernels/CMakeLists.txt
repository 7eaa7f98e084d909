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

set(image ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
set(nvcc_options --fatbin -arch=all-major -Wno-deprecated-gpu-targets)
if(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND nvcc_options -ccbin ${CMAKE_CUDA_HOST_COMPILER})
endif()
add_custom_command(OUTPUT ${image}
    COMMAND ${CMAKE_CUDA_COMPILER} ${nvcc_options} -o ${image} ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu
    DEPENDS kernels.cu kernels.h
    VERBATIM)
set_source_files_properties(gpu_launch.c PROPERTIES OBJECT_DEPENDS ${image})

target_sources(bench_kernels PRIVATE gpu_driver.c gpu_launch.c)
target_compile_definitions(bench_kernels PRIVATE KERNEL_IMAGE="${image}")
target_include_directories(bench_kernels SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(bench_kernels PRIVATE ${CMAKE_DL_LIBS})
