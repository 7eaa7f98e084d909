cudacluster_library(testbed
    SOURCES checkpoint_cases.c dying_cases.c inspection.c job_cases.c nesting_cases.c pipeline_cases.c
            testbed.c upload_cases.c values.c
    USES cc_client fake_cuda_support test_plugin_support test_support)
add_dependencies(testbed cudacluster cudacluster_cli cudacluster-scheduler cudacluster-worker)

foreach(build 1 2)
    add_library(versioned_${build} MODULE versioned_plugin.c)
    target_compile_definitions(versioned_${build} PRIVATE BUILD=${build})
    target_link_libraries(versioned_${build} PRIVATE cc_headers ${CMAKE_DL_LIBS})
    set_target_properties(versioned_${build} PROPERTIES PREFIX "")
    add_dependencies(testbed versioned_${build})
endforeach()
add_dependencies(testbed trap_plugin)

add_library(late_library SHARED late_library.c)

# An application that knows only the shared library and its public headers.
add_executable(system_host_application host_application.c)
target_link_libraries(system_host_application PRIVATE cudacluster late_library Threads::Threads)

foreach(name access dying failures guest joining limits recovery relay signals steering stopping
             suspending host)
    cudacluster_test(system_${name} SOURCES test_${name}.c USES testbed)
endforeach()
cudacluster_test(system_device_puts SOURCES test_device_puts.c USES testbed)
cudacluster_test(system_stopped_transfers SOURCES test_stopped_transfers.c USES testbed)
add_library(nesting_plugin MODULE nesting_plugin.c)
target_link_libraries(nesting_plugin PRIVATE cc_headers cc_test_gate)
set_target_properties(nesting_plugin PROPERTIES PREFIX "")
add_dependencies(testbed nesting_plugin)
cudacluster_test(system_nesting SOURCES test_nesting.c USES testbed)
cudacluster_test(system_uploads SOURCES test_uploads.c USES testbed)
cudacluster_test(system_double SOURCES test_double.c USES testbed launcher_rig)
cudacluster_test(system_programs SOURCES test_programs.c USES testbed launcher_rig)
cudacluster_test(system_gpu SOURCES test_gpu.c USES testbed LABELS gpu)
cudacluster_test(system_library SOURCES test_library.c USES testbed DEPENDS system_host_application)
cudacluster_test(system_descriptors
    SOURCES test_descriptors.c USES testbed DEPENDS system_host_application)
cudacluster_test(system_interface SOURCES test_interface.c USES ${CMAKE_DL_LIBS} DEPENDS cudacluster)

cudacluster_test(system_observing SOURCES test_observing.c USES testbed m DEPENDS fake_nvml)
find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH)
if(CUDACLUSTER_HAVE_CUDA AND NVTX_INCLUDE_DIR)
    add_library(nvtx_tool MODULE nvtx_tool.c)
    set_target_properties(nvtx_tool PROPERTIES PREFIX "")
    target_include_directories(nvtx_tool SYSTEM PRIVATE ${NVTX_INCLUDE_DIR})
    add_dependencies(test_system_observing nvtx_tool)
endif()
