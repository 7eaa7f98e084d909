/* The functions of home_plugin.h. Their workers have one thread for blocking functions. */
#include "tests/spilling/home_plugin.h"

#include "tests/plugin/test_plugin.h"

static void *kept[4];
static size_t n_kept;

static cc_status make_on_host(cc_call *call)
{
    const struct slice_args *args = call->args;
    cc_status status = cc_allocate_on_host(call, 0, args->size);
    uint64_t *elements = call->outputs[0]->data;
    for (size_t i = 0; status == CC_OK && i < args->size / sizeof *elements; i++) {
        elements[i] = mix_element(0, 0, i, NULL, 0);
    }
    return status;
}

static cc_status describe(cc_call *call, const cc_object *object)
{
    struct location location = {object->device, (uintptr_t)object->data};
    return cc_set_metadata(call, 0, &location, sizeof location);
}

static cc_status locate(cc_call *call)
{
    return describe(call, call->inputs[0]);
}

static cc_status slice(cc_call *call)
{
    const struct slice_args *args = call->args;
    return cc_view(call, 0, args->input, args->offset, args->size);
}

static cc_status invert(cc_call *call)
{
    const cc_object *output = call->outputs[0];
    if (output->device != CC_DEVICE_HOST) {
        return cc_fail(call, "the output is not on the host");
    }
    cc_status status = cc_synchronize(call);
    for (size_t i = 0; i < output->size / sizeof(uint64_t); i++) {
        ((uint64_t *)output->data)[i] ^= UINT64_MAX;
    }
    return status == CC_OK ? describe(call, output) : status;
}

static cc_status keep(cc_call *call)
{
    kept[n_kept++] = call->inputs[0]->data;
    return cc_keep_input(call, 0);
}

static cc_status return_kept(cc_call *call)
{
    void *loan = kept[--n_kept];
    cc_status status = cc_copy(call, call->outputs[0]->data, loan, call->outputs[0]->size);
    return status == CC_OK ? cc_give_back(call, loan) : status;
}

#define AT_HOME (CC_FUNCTION_BLOCKING | CC_FUNCTION_AT_HOME)

static const cc_function functions[] = {
    {"make_on_host", make_on_host, make_on_host, .flags = AT_HOME},
    {"locate", locate, locate, .flags = AT_HOME},
    {"slice", slice, slice, .flags = AT_HOME},
    {"invert", invert, invert, .flags = AT_HOME},
    {"keep", keep, keep, .flags = AT_HOME},
    {"return_kept", return_kept, return_kept, .flags = AT_HOME},
    {"plain_locate", locate, locate, .flags = CC_FUNCTION_BLOCKING},
    {"plain_slice", slice, slice, .flags = CC_FUNCTION_BLOCKING},
    {"plain_keep", keep, keep, .flags = CC_FUNCTION_BLOCKING},
    {"stream_slice", slice, slice},
    {"stream_make_on_host", make_on_host, make_on_host},
};

CC_PLUGIN(functions)
