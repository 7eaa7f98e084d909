cudacluster_library(cc_worker
    SOURCES executor.c inbound.c job.c jobs.c kernel_compiler.c kernel_launch.c kernel_package.c
            kernel_set.c local_tasks.c outbound.c peer_network.c plugin_set.c
            pulse.c ready_tasks.c recall.c reservation.c store.c supplies.c transfer.c worker.c worker_actions.c
            worker_core.c worker_loop.c
    USES cc_base cc_config cc_device cc_protocol cc_transport ${CMAKE_DL_LIBS})

cudacluster_library(cc_assigned_worker SOURCES assigned_worker.c USES cc_launcher cc_worker)

add_executable(cudacluster-worker main.c)
target_link_libraries(cudacluster-worker PRIVATE cc_assigned_worker cc_gpu_helper)
