/* The calls of pool.h, which check their arguments and go to the lender of this process. */
#include "worker/runtime/lender.h"

#include <cudacluster/pool.h>

cc_status cc_pool_borrow(size_t size, void **data)
{
    if (size == 0 || data == NULL) {
        return status_set(CC_ERROR_ARGUMENT, "cc_pool_borrow: 'size' is zero, or 'data' NULL");
    }
    return lender_borrow(size, data);
}

cc_status cc_pool_give_back(void *data)
{
    return lender_give_back(data);
}

cc_status cc_pool_set_cache(const cc_cache *cache)
{
    if (cache == NULL || cache->struct_size < sizeof *cache || cache->size == NULL ||
        cache->reclaim == NULL) {
        return status_set(CC_ERROR_ARGUMENT,
                          "cc_pool_set_cache: it needs CC_CACHE_INIT, 'size' and 'reclaim'");
    }
    return lender_set_cache(cache);
}

void cc_pool_set_outside(size_t size)
{
    lender_set_outside(size);
}
