# In a folder of its own, so that only the tests that ask for it find it.
add_library(fake_nvml MODULE fake_nvml.c)
target_link_options(fake_nvml PRIVATE LINKER:-soname,libnvidia-ml.so.1)
set_target_properties(fake_nvml PROPERTIES
    OUTPUT_NAME nvidia-ml SUFFIX .so.1 C_VISIBILITY_PRESET default
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fake_cuda/nvml)
