cudacluster_library(cc_scheduler
    SOURCES balance.c blame.c functions.c keepsakes.c lineage.c movement.c nodes.c objects.c
            placement.c plugins.c puts.c queues.c readiness.c recovery.c report.c retirement.c
            scheduler_core.c server.c setbacks.c tasks.c windows.c
    USES cc_base cc_config cc_protocol)

cudacluster_library(cc_local_cluster SOURCES local_cluster.c USES cc_launcher cc_scheduler)

add_executable(cudacluster-scheduler main.c)
target_link_libraries(cudacluster-scheduler PRIVATE cc_local_cluster)
add_dependencies(cudacluster-scheduler cudacluster-worker)
