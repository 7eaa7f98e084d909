/* The calls of pool.h, which check their arguments and go to the lender of this process. */
#include "worker/runtime/lender.h"

#include <cudacluster/pool.h>

static cc_status borrow(const char *call, size_t size, bool may_wait, void **data)
{
    if (size == 0 || data == NULL) {
        return status_set(CC_ERROR_ARGUMENT, "%s: 'size' is zero, or 'data' NULL", call);
    }
    return lender_borrow(size, may_wait, data);
}

cc_status cc_pool_borrow(size_t size, void **data)
{
    return borrow(__func__, size, true, data);
}

cc_status cc_pool_borrow_now(size_t size, void **data)
{
    return borrow(__func__, size, false, data);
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
