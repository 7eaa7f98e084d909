cudacluster_library(cc_launcher
    SOURCES assignment.c assignment_text.c binding.c child_process.c crash_record.c crew.c
            gpu_inventory.c gpu_survey.c launcher.c lifeline.c phase.c planner.c posts.c
            rdma_ports.c remains.c startup_progress.c supervisor.c tie.c topology.c
            topology_source.c worker_command.c worker_plan.c worker_plan_json.c
    USES cc_base cc_config PkgConfig::HWLOC PkgConfig::JANSSON)

add_subdirectory(gpu_helper)
