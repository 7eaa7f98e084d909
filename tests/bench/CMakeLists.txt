# What cudacluster-bench loads and starts lies in lib/, which every bundle has.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_subdirectory(kernels)

cudacluster_library(bench_basics SOURCES child.c require.c trials.c USES bench_kernels)
cudacluster_library(bench_session SOURCES session.c USES bench_basics cudacluster)
add_dependencies(bench_session bench_plugin)

add_executable(bench_bare_context programs/bare_context.c)
target_link_libraries(bench_bare_context PRIVATE bench_basics)

foreach(name allreduce transfer)
    add_executable(bench_bare_${name} programs/bare_${name}.c programs/ucp_link.c)
    target_include_directories(bench_bare_${name} SYSTEM PRIVATE ${UCX_INCLUDE_DIRS})
    target_link_libraries(bench_bare_${name} PRIVATE
        bench_basics bench_twins ${UCX_LIBDIR}/libucp.so.0 ${UCX_LIBDIR}/libucs.so.0)
    # What UCX itself needs is for the loader to find.
    target_link_options(bench_bare_${name} PRIVATE LINKER:--allow-shlib-undefined)
endforeach()
set_target_properties(bench_bare_transfer PROPERTIES ENABLE_EXPORTS ON)
target_link_libraries(bench_bare_allreduce PRIVATE cc_device) # It finds NCCL as workers do.

add_executable(bench_first_tasks programs/first_tasks.c)
target_link_libraries(bench_first_tasks PRIVATE bench_session)

add_executable(bench_scale scale/timed_core.c scale/fake_workers.c scale/main.c)
target_link_libraries(bench_scale PRIVATE bench_basics cc_scheduler)

add_executable(cudacluster-bench bench.c main.c dashboard_poller.c runner.c cases/allreduce.c
    cases/chain.c cases/replay.c cases/round_trip.c cases/scale.c cases/serving.c cases/spill.c
    cases/startup.c cases/stencil.c cases/tasks.c cases/tiled_matrix.c cases/transfer.c
    cases/transpose_sum.c)
target_link_libraries(cudacluster-bench PRIVATE
    bench_session bench_twins PkgConfig::JANSSON PkgConfig::ZMQ Threads::Threads)
set_target_properties(cudacluster-bench PROPERTIES
    ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(cudacluster-bench
    bench_bare_allreduce bench_bare_context bench_bare_transfer bench_first_tasks bench_scale)

pkg_search_module(STARPU QUIET IMPORTED_TARGET starpu-1.4 starpu-1.3)
# A sanitizer would report on StarPU.
if(STARPU_FOUND AND NOT CUDACLUSTER_SANITIZE)
    add_executable(bench_starpu_tasks programs/starpu_tasks.c)
    target_link_libraries(bench_starpu_tasks PRIVATE bench_basics PkgConfig::STARPU)
    add_dependencies(cudacluster-bench bench_starpu_tasks)
endif()

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
cudacluster_test(bench SOURCES test_bench.c every_case.c
    USES fake_cuda_support PkgConfig::JANSSON DEPENDS cudacluster-bench)
cudacluster_test(bench_gpu SOURCES test_bench_gpu.c every_case.c
    USES cc_device PkgConfig::JANSSON DEPENDS cudacluster-bench LABELS gpu)
