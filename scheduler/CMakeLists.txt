cudacluster_library(cc_scheduler
    SOURCES core/inquiries.c core/messages.c core/report_batch.c core/scheduler_core.c
            core/share_requests.c core/validate.c
            core/cluster/join.c core/cluster/leave.c core/cluster/plugins.c
            core/cluster/properties.c core/cluster/retirement.c
            core/graph/attempts.c core/graph/cancellation.c core/graph/keys.c core/graph/lineage.c core/graph/live_objects.c
            core/graph/names.c core/graph/objects.c core/graph/pacing.c core/graph/parents.c
            core/graph/put_backups.c core/graph/puts.c
            core/graph/readiness.c core/graph/references.c core/graph/replicas.c core/graph/tasks.c
            core/graph/saves.c core/graph/windows.c
            core/model/backoff.c core/model/backups.c
            core/model/definitions.c core/model/functions.c core/model/gang.c
            core/model/key_table.c core/model/node.c core/model/object.c core/model/reference.c
            core/model/task.c core/model/task_queue.c
            core/observe/errors.c core/observe/json_text.c core/observe/status_report.c
            core/observe/timeline.c core/observe/wait_reasons.c
            core/policy/backlog_prefetch.c core/policy/placement.c core/policy/queuing.c
            core/policy/gang_placement.c core/policy/gangs.c core/policy/stealing.c
            core/recovery/checkpoints.c core/recovery/gang_runs.c
            core/recovery/recovery.c core/recovery/retries.c core/recovery/suspects.c
            server/checkpoint_file.c server/server.c
    USES cc_os cc_config cc_zmq)
target_include_directories(cc_scheduler SYSTEM PRIVATE ${XXHASH_INCLUDE_DIRS})

add_subdirectory(dashboard)

cudacluster_library(cc_local_cluster
    SOURCES local_cluster.c USES cc_dashboard cc_launcher cc_scheduler)

add_executable(cudacluster-scheduler main.c)
target_link_libraries(cudacluster-scheduler PRIVATE cc_local_cluster)
add_dependencies(cudacluster-scheduler cudacluster-worker)
