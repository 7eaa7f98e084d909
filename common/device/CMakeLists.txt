cudacluster_library(cc_device
    SOURCES copier.c device.c kernel_package.c nccl_library.c nvml_query.c nvtx_range.c pool.c
            pool_log.c size_bins.c
    USES cc_os ${CMAKE_DL_LIBS})

if(CUDACLUSTER_HAVE_CUDA)
    target_sources(cc_device PRIVATE compiler.c device_cuda.c driver.c gpu_list.c gpu_memory.c
                                     graph.c module.c nvrtc_library.c)
    # The driver is opened at run time: the build takes only the toolkit's headers.
    target_include_directories(cc_device SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
    list(GET CUDAToolkit_INCLUDE_DIRS 0 toolkit_include_folder)
    set_property(SOURCE nvrtc_library.c PROPERTY COMPILE_DEFINITIONS
        TOOLKIT_LIBRARY_FOLDER="${CUDAToolkit_LIBRARY_DIR}"
        TOOLKIT_INCLUDE_FOLDER="${toolkit_include_folder}")
else()
    target_sources(cc_device PRIVATE without_cuda.c)
endif()
