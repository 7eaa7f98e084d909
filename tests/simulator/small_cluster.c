#include "small_cluster.h"

struct small_cluster small_cluster_start(uint64_t seed, size_t n_workers,
                                         struct sim_worker_options options)
{
    struct sim *sim = sim_create((struct sim_options){.seed = seed});
    struct small_cluster cluster = {sim, sim_totals(sim), sim_add_client(sim)};
    for (size_t i = 0; i < n_workers; i++) {
        cluster.workers[i] = sim_add_worker(sim, options);
    }
    sim_run(sim);
    return cluster;
}
