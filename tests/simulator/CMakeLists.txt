cudacluster_library(test_simulator
    SOURCES arena.c fiber.c oracle.c sim_cache.c sim_client.c sim_client_transfers.c sim_executor.c
            sim_faults.c sim_gangs.c sim_memory.c sim_nesting.c sim_node.c sim_scheduler.c sim_sharing.c
            sim_spill.c sim_submit.c sim_transport.c sim_values.c
            sim_worker.c simulator.c small_cluster.c timeline.c wire.c work.c
    USES cc_scheduler cc_worker test_support)

cudacluster_test(random_runs SOURCES random_program.c random_run.c random_sharing.c
                 test_random_runs.c
                 USES test_simulator)
cudacluster_test(scheduler_races SOURCES test_scheduler_races.c USES cc_scheduler)
cudacluster_test(worker_races SOURCES test_worker_races.c USES cc_worker)
