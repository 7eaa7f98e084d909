add_subdirectory(kernels)

cudacluster_library(bench_basics SOURCES child.c insist.c USES bench_kernels)
cudacluster_library(bench_session SOURCES session.c USES bench_basics cudacluster)
add_dependencies(bench_session bench_plugin)

add_executable(bench_bare_context programs/bare_context.c)
target_link_libraries(bench_bare_context PRIVATE bench_basics)

add_executable(bench_first_tasks programs/first_tasks.c)
target_link_libraries(bench_first_tasks PRIVATE bench_session)

add_executable(cudacluster-bench bench.c main.c runner.c
    cases/chain.c cases/startup.c cases/tasks.c cases/transpose_sum.c)
target_link_libraries(cudacluster-bench PRIVATE bench_session bench_twins PkgConfig::JANSSON)
set_target_properties(cudacluster-bench PROPERTIES
    ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
add_dependencies(cudacluster-bench bench_bare_context bench_first_tasks)
