#include "kernel_set.h"

#include "kernel_launch.h"
#include "log.h"

static cc_status load_cubin(const struct kernel_package *package, struct loaded_kernel *kernel)
{
    TRY(kernel_package_check_compiled(package));
    TRY(kernel_signature_read(package->parameters, &kernel->signature));
    void *aligned = malloc(package->cubin.size);
    if (aligned == NULL) {
        return status_no_memory();
    }
    bytes_copy(aligned, package->cubin);
    cc_status status = module_load(aligned, package->symbol, &kernel->module);
    free(aligned);
    return status;
}

static cc_status compile_and_load(const struct kernel_source *source, struct loaded_kernel *kernel)
{
    struct module_target target;
    TRY(module_find_target(&target));
    struct compilation compilation;
    cc_status status = compiler_run(source, &target, &compilation);
    if (status == CC_OK) {
        struct kernel_package own = kernel_package_of(source, &compilation);
        status = load_cubin(&own, kernel);
    }
    compilation_clear(&compilation);
    return status == CC_OK ? CC_OK : status_wrap(status, "compiled for sm_%d", target.architecture);
}

/* Only the driver knows which cubins fit, and it has several errors for one that does not. */
static cc_status load(const struct kernel_package *package, struct loaded_kernel *kernel)
{
    cc_status status = load_cubin(package, kernel);
    if (status != CC_ERROR_DEVICE) {
        return status;
    }
    log_info("compiling '%s' again for this GPU: %s", package->source.name, cc_last_error());
    return compile_and_load(&package->source, kernel);
}

cc_status kernel_set_load(struct kernel_set *set, uint64_t hash,
                          const struct kernel_package *package, struct loaded_kernel **kernel)
{
    *kernel = id_map_get(&set->by_hash, hash);
    if (*kernel != NULL) {
        return CC_OK;
    }
    struct loaded_kernel *fresh = malloc(sizeof *fresh);
    if (fresh == NULL) {
        return status_no_memory();
    }
    cc_status status = load(package, fresh);
    if (status == CC_OK) {
        status = id_map_put(&set->by_hash, hash, fresh);
        if (status == CC_OK) {
            *kernel = fresh;
            return CC_OK;
        }
        module_unload(&fresh->module);
    }
    free(fresh);
    return status_wrap(CC_ERROR_PLUGIN, "cannot load '%s'", package->source.name);
}

void kernel_set_clear(struct kernel_set *set)
{
    struct loaded_kernel *kernel;
    ID_MAP_FOR_EACH (kernel, &set->by_hash) {
        module_unload(&kernel->module);
        free(kernel);
    }
    id_map_clear(&set->by_hash);
}
