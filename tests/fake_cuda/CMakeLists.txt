cudacluster_library(cc_test_gate SOURCES test_gate.c)
cudacluster_library(fake_cuda_ledger SOURCES fake_cuda_ledger.c USES cc_os)

# What tests link in order to use the double. It exists, and brings the double, in every build.
cudacluster_library(fake_cuda_support
    SOURCES fake_cuda.c
    USES cc_test_gate fake_cuda_ledger test_support ${CMAKE_DL_LIBS})

add_subdirectory(nvml)

if(NOT CUDACLUSTER_HAVE_CUDA)
    return()
endif()

add_library(fake_cuda MODULE
    driver/calls.c driver/captures.c driver/contexts.c driver/errors.c driver/events.c
    driver/fault_injection.c driver/gpus.c driver/graphs.c driver/ipc.c driver/machine.c
    driver/memory.c driver/modules.c driver/streams.c)
target_include_directories(fake_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(fake_cuda PRIVATE cc_test_gate fake_cuda_ledger ${CMAKE_DL_LIBS})
# With the driver's soname, a copy that was opened by its path answers to that name too.
target_link_options(fake_cuda PRIVATE LINKER:-soname,libcuda.so.1,--exclude-libs,ALL,-z,nodelete)
set_target_properties(fake_cuda PROPERTIES
    OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fake_cuda)

add_dependencies(fake_cuda_support fake_cuda)
target_compile_definitions(fake_cuda_support PRIVATE FAKE_CUDA_IS_BUILT)

add_subdirectory(nccl)
