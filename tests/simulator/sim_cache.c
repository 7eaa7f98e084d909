/* A thread that borrows a block and frees it at once, into the cache of its allocator. Some blocks
 * stand for a library's plans, which only a full reclaim frees. No task may fail, wait for ever or
 * pass the limit because of any of them. */
#include "tests/simulator/sim_state.h"

#define IDLE_DELAY (100 * MILLISECOND)

static struct sim_worker *worker_of(void *node)
{
    return CONTAINER_OF((struct sim_node *)node, struct sim_worker, node);
}

void sim_borrow_for_cache(struct sim_worker *worker, size_t size)
{
    struct sim_cache *cache = &worker->cache;
    if (worker->node.has_ended || cache->is_borrowing || cache->n_blocks == SIM_MAX_CACHED) {
        return;
    }
    cache->is_borrowing = true;
    cache->request = (struct loan_request){
        .size = size, .is_immediate = random_chance(&worker->node.sim->timeline, 20)};
    worker_core_request_loan(worker->core, &cache->request);
    sim_node_wake(&worker->node);
}

static void empty_when_idle(struct event *event)
{
    struct sim_worker *worker = CONTAINER_OF(event, struct sim_worker, cache.idle);
    if (worker->node.has_ended || worker->cache.n_blocks == 0) {
        return;
    }
    timeline_schedule(&worker->node.sim->timeline, event, IDLE_DELAY, empty_when_idle);
    worker_core_reclaim(worker->core, CC_RECLAIM_ALL);
}

void sim_cache_take_answer(void *node, struct loan_request *request)
{
    struct sim_cache *cache = &worker_of(node)->cache;
    struct timeline *timeline = &worker_of(node)->node.sim->timeline;
    cache->is_borrowing = false;
    if (request->failure.status == CC_OK) {
        cache->blocks[cache->n_blocks++] = (struct sim_cached_block){
            request->data, request->size, .is_plan = random_chance(timeline, 30)};
        timeline_schedule(timeline, &cache->idle, IDLE_DELAY, empty_when_idle);
    }
}

uint64_t sim_cache_size(void *node)
{
    const struct sim_cache *cache = &worker_of(node)->cache;
    uint64_t size = 0;
    for (size_t i = 0; i < cache->n_blocks; i++) {
        size += cache->blocks[i].is_plan ? 0 : cache->blocks[i].size;
    }
    return size;
}

static void end_reclaim(struct event *event)
{
    struct sim_worker *worker = CONTAINER_OF(event, struct sim_worker, cache.reclaim_end);
    struct sim_cache *cache = &worker->cache;
    if (worker->node.has_ended) {
        return;
    }
    for (size_t i = cache->n_blocks; i-- > 0;) {
        if (cache->reason == CC_RECLAIM_ALL || !cache->blocks[i].is_plan) {
            worker_core_give_back(worker->core, cache->blocks[i].data);
            cache->blocks[i] = cache->blocks[--cache->n_blocks];
        }
    }
    worker_core_end_reclaim(worker->core);
    sim_node_wake(&worker->node);
}

bool sim_cache_reclaim(void *node, cc_reclaim reason)
{
    struct sim_cache *cache = &worker_of(node)->cache;
    struct sim *sim = worker_of(node)->node.sim;
    EXPECT(&sim->timeline, cache->reclaim_end.handler == NULL, "%s reclaims twice at once",
           worker_of(node)->node.name);
    cache->reason = reason;
    timeline_schedule(&sim->timeline, &cache->reclaim_end, 20 * sim_pause(sim), end_reclaim);
    return true;
}
