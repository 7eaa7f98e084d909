cudacluster_library(cc_launcher
    SOURCES gpu_discovery.c launcher.c planner.c process_manager.c startup_progress.c
            supervisor.c
            plan/binding.c plan/gpu_inventory.c plan/rdma_ports.c plan/topology.c
            plan/worker_plan.c
            process/assignment.c process/child_process.c process/cleanup.c
            process/control_socket.c process/launcher_client.c process/parent_watch.c
            process/phase.c process/worker_command.c
    USES cc_channel cc_os cc_config PkgConfig::HWLOC PkgConfig::JANSSON)

add_subdirectory(gpu_helper)
