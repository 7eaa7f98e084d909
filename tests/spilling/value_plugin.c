/* The functions that value_plugin.h describes. */
#include "tests/spilling/value_plugin.h"

#include <cudacluster/function.h>

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(expression) \
    do { \
        cc_status checked = (expression); \
        if (checked != CC_OK) { \
            return checked; \
        } \
    } while (0)

struct filler {
    struct leave_args args;
    void *loan;
};

static atomic_size_t n_made, n_serialized, n_destroyed;

static cc_status serialize(cc_call *call, void *data)
{
    const struct filler *filler = data;
    if (filler->args.is_immovable) {
        CHECK(cc_set_error_detail(call, "detail", 6));
        return cc_fail(call, "it was told not to");
    }
    if (filler->args.adopts) {
        return cc_adopt(call, 0, filler->loan, filler->args.size);
    }
    n_serialized++;
    CHECK(cc_set_metadata(call, 0, "filled", 6));
    CHECK(cc_allocate(call, 0, filler->args.size));
    if (call->outputs[0]->device != CC_DEVICE_HOST) {
        return cc_fail(call, "its output is not said to be in RAM");
    }
    if (filler->loan != NULL) {
        return cc_copy(call, call->outputs[0]->data, filler->loan, filler->args.size);
    }
    memset(call->outputs[0]->data, filler->args.fill, filler->args.size);
    return CC_OK;
}

static void destroy(cc_call *call, void *data)
{
    struct filler *filler = data;
    if (filler->loan != NULL) {
        cc_give_back(call, filler->loan);
    }
    free(filler);
    n_destroyed++;
}

static cc_status fill_loan(cc_call *call, void *loan, const struct leave_args *args)
{
    void *bytes = malloc(args->size);
    if (bytes == NULL) {
        return CC_ERROR_MEMORY;
    }
    memset(bytes, args->fill, args->size);
    cc_status status = cc_copy(call, loan, bytes, args->size);
    status = status == CC_OK ? cc_synchronize(call) : status;
    free(bytes);
    return status;
}

static cc_status create(cc_call *call, struct leave_args args, cc_value *value)
{
    struct filler model = {args};
    if (args.is_borrowed) {
        CHECK(cc_borrow(call, args.size, &model.loan));
        CHECK(fill_loan(call, model.loan, &args));
    }
    *value = (cc_value){CC_VALUE_INIT, .data = malloc(sizeof model),
                        .host_size = args.is_borrowed ? 0 : args.size,
                        .borrowed_size = args.is_borrowed ? args.size : 0};
    if (value->data == NULL) {
        return CC_ERROR_MEMORY;
    }
    memcpy(value->data, &model, sizeof model);
    n_made++;
    return CC_OK;
}

static cc_status leave(cc_call *call)
{
    const struct leave_args *args = call->args;
    cc_value value;
    CHECK(create(call, *args, &value));
    CHECK(cc_set_value(call, 0, &value));
    return args->fails ? cc_fail(call, "it was told to") : CC_OK;
}

static cc_status output(cc_call *call, const void *data, size_t size)
{
    CHECK(cc_allocate_on_host(call, 0, size));
    memcpy(call->outputs[0]->data, data, size);
    return CC_OK;
}

static cc_status read_first_byte(cc_call *call, unsigned char *byte)
{
    CHECK(cc_copy(call, byte, call->inputs[0]->data, 1));
    return cc_synchronize(call);
}

static cc_status look(cc_call *call)
{
    const struct filler *filler = cc_input_value(call, 0);
    struct sighting seen;
    memset(&seen, 0, sizeof seen);
    seen.had_value = filler != NULL;
    if (filler == NULL) {
        struct leave_args args = {call->inputs[0]->size};
        cc_value value;
        CHECK(read_first_byte(call, &args.fill));
        CHECK(create(call, args, &value));
        CHECK(cc_attach_value(call, 0, &value));
        filler = value.data;
    }
    seen.size = filler->args.size;
    seen.fill = filler->args.fill;
    return output(call, &seen, sizeof seen);
}

static cc_status keep(cc_call *call)
{
    size_t size = call->inputs[0]->size;
    cc_value value;
    CHECK(cc_keep_input(call, 0));
    CHECK(create(call, (struct leave_args){0}, &value));
    ((struct filler *)value.data)->loan = call->inputs[0]->data;
    value.borrowed_host_size = size;
    return cc_attach_value(call, 0, &value);
}

static cc_status counts(cc_call *call)
{
    struct value_counts now = {n_made, n_serialized, n_destroyed};
    return output(call, &now, sizeof now);
}

static cc_status first(cc_call *call)
{
    unsigned char byte;
    CHECK(read_first_byte(call, &byte));
    return output(call, &byte, 1);
}

static cc_status misuse(cc_call *call)
{
    enum misuse kind = *(const enum misuse *)call->args;
    cc_value value = {CC_VALUE_INIT, .data = kind != MISUSE_NO_DATA ? call : NULL};
    return kind == MISUSE_ABSENT_INPUT ? cc_attach_value(call, 0, &value)
                                       : cc_set_value(call, 0, &value);
}

enum { AT_HOME = CC_FUNCTION_BLOCKING | CC_FUNCTION_AT_HOME };

static const cc_value_type fillers = {serialize, destroy};
static const cc_function functions[] = {
    {"leave", leave, leave, .flags = AT_HOME, .value_type = &fillers},
    {"look", look, look, .flags = AT_HOME, .value_type = &fillers},
    {"keep", keep, keep, .flags = AT_HOME, .value_type = &fillers},
    {"misuse", misuse, misuse, .flags = AT_HOME, .value_type = &fillers},
    {"misuse_without_type", misuse, misuse, .flags = AT_HOME},
    {"counts", counts, counts, .flags = CC_FUNCTION_BLOCKING},
    {"first", first, first, .flags = CC_FUNCTION_BLOCKING},
};

CC_PLUGIN(functions)
