add_library(test_plugin MODULE functions.c host_forms.c loan_functions.c service_functions.c)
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

target_sources(test_plugin PRIVATE cuda_forms.c twins.c)
cudacluster_embed_kernels(test_plugin cuda_forms.c plugin_kernels.h test_plugin.h)
target_link_libraries(test_plugin PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
