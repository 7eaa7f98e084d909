/* Each worker keeps and drops communicators by itself. The members find out from their declarations
 * whether they all still have the same one. */
#include "worker/collectives/communicator_cache.h"

#include <stdlib.h>
#include <string.h>

/* A communicator holds hundreds of megabytes of the GPU, outside the pool. */
enum { MAX_COMMUNICATORS = 4 };

void communicator_cache_init(struct communicator_cache *cache)
{
    pthread_mutex_init(&cache->lock, NULL);
    list_init(&cache->entries);
}

static bool serves(const struct cached_communicator *entry, const struct gang_run *run)
{
    return entry->size == run->size &&
           memcmp(entry->nodes, run->nodes, run->size * sizeof *run->nodes) == 0;
}

static struct cached_communicator *find(const struct communicator_cache *cache,
                                        const struct gang_run *run)
{
    LIST_FOR_EACH (node, &cache->entries) {
        struct cached_communicator *entry = CONTAINER_OF(node, struct cached_communicator, link);
        if (serves(entry, run)) {
            return entry;
        }
    }
    return NULL;
}

uint64_t communicator_cache_peek(struct communicator_cache *cache, const struct gang_run *run)
{
    pthread_mutex_lock(&cache->lock);
    const struct cached_communicator *entry = find(cache, run);
    uint64_t made_in = entry != NULL ? entry->made_in : 0;
    pthread_mutex_unlock(&cache->lock);
    return made_in;
}

void communicator_cache_lose_worker(struct communicator_cache *cache, uint64_t node)
{
    pthread_mutex_lock(&cache->lock);
    LIST_FOR_EACH (link, &cache->entries) {
        struct cached_communicator *entry = CONTAINER_OF(link, struct cached_communicator, link);
        for (size_t rank = 0; rank < entry->size; rank++) {
            entry->has_lost_worker |= entry->nodes[rank] == node;
        }
    }
    pthread_mutex_unlock(&cache->lock);
}

cc_status communicator_cache_take(struct communicator_cache *cache, struct gang_run *run,
                                  uint64_t made_in, struct cached_communicator **entry)
{
    pthread_mutex_lock(&cache->lock);
    struct cached_communicator *found = find(cache, run);
    bool is_there = found != NULL && found->made_in == made_in;
    if (is_there) {
        list_remove(&found->link);
    }
    pthread_mutex_unlock(&cache->lock);
    if (!is_there) {
        return status_set(CC_ERROR_LOST, "a nested gang has taken its communicator");
    }
    communicator_attach(found->communicator, run);
    *entry = found;
    return CC_OK;
}

static void destroy(struct cached_communicator *entry)
{
    communicator_destroy(entry->communicator);
    free(entry);
}

static void destroy_all(struct list *entries)
{
    LIST_FOR_EACH (node, entries) {
        destroy(CONTAINER_OF(node, struct cached_communicator, link));
    }
}

static void make_room(struct communicator_cache *cache, const struct gang_run *run)
{
    struct list unwanted;
    list_init(&unwanted);
    pthread_mutex_lock(&cache->lock);
    LIST_FOR_EACH (node, &cache->entries) {
        struct cached_communicator *entry = CONTAINER_OF(node, struct cached_communicator, link);
        if (entry->has_lost_worker || serves(entry, run)) {
            list_remove(node);
            list_append(&unwanted, node);
        }
    }
    while (list_length(&cache->entries) >= MAX_COMMUNICATORS) {
        list_append(&unwanted, list_pop(&cache->entries));
    }
    pthread_mutex_unlock(&cache->lock);
    destroy_all(&unwanted);
}

cc_status communicator_cache_make(struct communicator_cache *cache,
                                  const struct communicator_site *site, struct gang_run *run,
                                  const struct nccl_id *id, struct cached_communicator **entry)
{
    make_room(cache, run);
    struct cached_communicator *made = malloc(sizeof *made + run->size * sizeof *run->nodes);
    if (made == NULL) {
        return status_no_memory();
    }
    *made = (struct cached_communicator){.made_in = run->number, .size = run->size};
    memcpy(made->nodes, run->nodes, run->size * sizeof *run->nodes);
    cc_status status = communicator_create(site, run, id, &made->communicator);
    if (status != CC_OK) {
        free(made);
        return status;
    }
    *entry = made;
    return CC_OK;
}

void communicator_cache_give_back(struct communicator_cache *cache,
                                  struct cached_communicator *entry, bool has_function_failed)
{
    if (!communicator_detach(entry->communicator, has_function_failed)) {
        destroy(entry);
        return;
    }
    pthread_mutex_lock(&cache->lock);
    list_append(&cache->entries, &entry->link);
    pthread_mutex_unlock(&cache->lock);
}

void communicator_cache_clear(struct communicator_cache *cache)
{
    destroy_all(&cache->entries);
    pthread_mutex_destroy(&cache->lock);
}
