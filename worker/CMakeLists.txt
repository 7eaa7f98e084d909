cudacluster_library(cc_worker
    SOURCES core/worker_core.c core/validate.c
            core/admission/arrivals.c core/admission/dispatch.c core/admission/memory_queue.c
            core/admission/memory_requests.c core/admission/prefetch.c core/admission/reservation.c
            core/admission/loan_requests.c core/admission/members.c core/admission/secession.c
            core/spilling/eviction.c core/spilling/reclaim.c core/spilling/spill.c
            core/spilling/value_eviction.c
            core/state/arenas.c core/state/copies.c core/state/executor_slots.c
            core/state/known_functions.c core/state/live_values.c core/state/local_resources.c
            core/state/ready_queue.c core/state/shared_blocks.c core/state/store.c
            core/state/task_state.c core/state/value_queue.c
            core/tasks/job_objects.c
            core/tasks/jobs.c core/tasks/loans.c core/tasks/local_tasks.c core/tasks/steal.c
            core/tasks/task_end.c core/tasks/value_jobs.c
            core/transfers/chunks.c core/transfers/fetch.c core/transfers/outcome.c core/transfers/send.c
            core/transfers/transfer.c
            executor/call.c executor/executor.c executor/pipeline.c executor/running_task.c executor/services.c
            executor/value_services.c executor/watchdog.c
            functions/collective_function.c
            functions/kernel_compiler.c functions/loaded_kernel.c functions/plugin_image.c
            functions/plugin_set.c
            interface/job.c
            replay/arena_layout.c replay/replay.c replay/runs.c replay/segment.c replay/steps.c
            runtime/actions.c runtime/control_loop.c runtime/device_setup.c runtime/executor_set.c
            runtime/gpu_monitor.c runtime/job_flow.c runtime/lender.c runtime/outside_memory.c runtime/memory_monitor.c
            runtime/metrics.c runtime/periodic_thread.c
            runtime/plugin_loader.c runtime/spare_work.c runtime/value_work.c runtime/worker.c
    USES cc_os cc_collectives cc_config cc_device cc_memory cc_peer cc_zmq ${CMAKE_DL_LIBS})

cudacluster_library(cc_assigned_worker SOURCES assigned_worker.c USES cc_launcher cc_worker)

add_executable(cudacluster-worker main.c)
target_link_libraries(cudacluster-worker PRIVATE cc_assigned_worker cc_gpu_helper)
