cudacluster_library(cc_launcher
    SOURCES assignment.c assignment_text.c binding.c child_process.c crew.c dead_socket.c
            gpu_inventory.c gpu_survey.c launcher.c lifeline.c phase.c rdma_ports.c
            startup_progress.c supervisor.c tie.c topology.c topology_source.c worker_command.c
            worker_plan.c worker_plan_json.c
    USES cc_base cc_config PkgConfig::HWLOC PkgConfig::JANSSON)

add_subdirectory(gpu_helper)
