# It lies beside the driver's double, so that the real NCCL is never loaded on that.
add_library(fake_nccl MODULE fake_nccl.c)
target_include_directories(fake_nccl SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(fake_nccl PRIVATE cc_collectives $<TARGET_FILE:fake_cuda>)
target_link_options(fake_nccl PRIVATE LINKER:-soname,libnccl.so.2,--exclude-libs,ALL,-z,nodelete)
set_target_properties(fake_nccl PROPERTIES
    OUTPUT_NAME nccl SUFFIX .so.2 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fake_cuda)
add_dependencies(fake_nccl fake_cuda)
add_dependencies(fake_cuda_support fake_nccl)
