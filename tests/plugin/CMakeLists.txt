add_library(test_plugin MODULE functions.c host_forms.c service_functions.c)
target_link_libraries(test_plugin PRIVATE cc_headers cc_test_gate)
set_target_properties(test_plugin PROPERTIES PREFIX "")

# What tests link in order to use the plugin: its header, the gates, and the plugin built.
add_library(test_plugin_support INTERFACE)
target_include_directories(test_plugin_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_plugin_support INTERFACE cc_headers cc_test_gate)
add_dependencies(test_plugin_support test_plugin)

if(NOT CUDACLUSTER_HAVE_CUDA)
    return()
endif()

# The kernels are embedded as a bare image, because the CUDA runtime cannot run on the double.
set(image ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
set(nvcc_options --fatbin -arch=all-major -Wno-deprecated-gpu-targets)
if(CMAKE_CUDA_HOST_COMPILER)
    list(APPEND nvcc_options -ccbin ${CMAKE_CUDA_HOST_COMPILER})
endif()
add_custom_command(OUTPUT ${image}
    COMMAND ${CMAKE_CUDA_COMPILER} ${nvcc_options} -o ${image} ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu
    DEPENDS kernels.cu plugin_kernels.h test_plugin.h
    VERBATIM)
set_source_files_properties(cuda_forms.c PROPERTIES OBJECT_DEPENDS ${image})

target_sources(test_plugin PRIVATE cuda_forms.c twins.c)
target_compile_definitions(test_plugin PRIVATE KERNEL_IMAGE="${image}")
target_include_directories(test_plugin SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(test_plugin PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
