pkg_check_modules(CHECK IMPORTED_TARGET check)
if(NOT CHECK_FOUND)
    message(NOTICE "cudacluster: Check was not found, so the tests are not built")
    return()
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
include_directories(${PROJECT_SOURCE_DIR})

if(CUDACLUSTER_SANITIZE)
    set(suite_runner ${CMAKE_CURRENT_SOURCE_DIR}/support/sanitized.sh)
endif()

# CTest starts the costliest suites first, and in a new build tree it knows no costs.
set(long_suites client_huge hosts_endurance hosts_partitions killed_workers random_runs slurm
                spilling_double spilling_host)

# Builds tests/test_NAME, whose sources define test_suite(), and registers it with CTest.
# A suite that needs a real GPU has LABELS gpu, and calls test_skip_without_gpu().
function(cudacluster_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;LABELS;DEPENDS")
    add_executable(test_${name} ${arg_SOURCES})
    target_link_libraries(test_${name} PRIVATE test_support ${arg_USES})
    if(gpu IN_LIST arg_LABELS)
        target_link_libraries(test_${name} PRIVATE test_real_gpu)
    endif()
    if(arg_DEPENDS)
        add_dependencies(test_${name} ${arg_DEPENDS})
    endif()
    add_test(NAME ${name} COMMAND ${suite_runner} $<TARGET_FILE:test_${name}>)
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600 LABELS "${arg_LABELS}")
    if(name IN_LIST long_suites)
        set_tests_properties(${name} PROPERTIES COST 30)
    endif()
endfunction()

# Compiles the folder's kernels.cu, which includes the headers given last, to a bare image for
# `source` to embed: the CUDA runtime cannot run on the driver's double.
function(cudacluster_embed_kernels target source)
    set(image ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
    set(options --fatbin -arch=all-major -Wno-deprecated-gpu-targets)
    if(CMAKE_CUDA_HOST_COMPILER)
        list(APPEND options -ccbin ${CMAKE_CUDA_HOST_COMPILER})
    endif()
    add_custom_command(OUTPUT ${image}
        COMMAND ${CMAKE_CUDA_COMPILER} ${options} -I${PROJECT_SOURCE_DIR} -o ${image}
                ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu
        DEPENDS kernels.cu ${ARGN}
        VERBATIM)
    set_source_files_properties(${source} PROPERTIES OBJECT_DEPENDS ${image})
    target_compile_definitions(${target} PRIVATE KERNEL_IMAGE="${image}")
    target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endfunction()

add_subdirectory(support)
add_subdirectory(common/base)
add_subdirectory(common/os)
add_subdirectory(fake_cuda)
add_subdirectory(plugin)
add_subdirectory(common/device)
add_subdirectory(common/channel)
add_subdirectory(common/zmq)
add_subdirectory(common/transport)
add_subdirectory(worker/executor)
add_subdirectory(worker/launcher)
add_subdirectory(worker/memory)
add_subdirectory(worker)
add_subdirectory(scheduler/server)
add_subdirectory(client)
add_subdirectory(system)
add_subdirectory(collectives)
add_subdirectory(recording)
add_subdirectory(hosts)
add_subdirectory(spilling)
add_subdirectory(client/cli)
add_subdirectory(scheduler/dashboard)
add_subdirectory(client/embed)
add_subdirectory(examples)
add_subdirectory(install)
add_subdirectory(slurm)
add_subdirectory(bench)

# These have one thread, so TSan has nothing to find in them.
if(NOT CUDACLUSTER_SANITIZE MATCHES thread)
    add_subdirectory(common/protocol)
    add_subdirectory(config)
    add_subdirectory(simulator)
    add_subdirectory(worker/core)
    add_subdirectory(scheduler/core)
    add_subdirectory(python/extension)
    add_subdirectory(fuzz)
endif()
