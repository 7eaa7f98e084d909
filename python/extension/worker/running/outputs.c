/* Chooses how each result is stored. */
#include "python/extension/worker/running/outputs.h"

#include "python/extension/worker/memory/allocator.h"
#include "python/extension/worker/running/containers.h"
#include "python/extension/worker/running/inputs.h"
#include "python/extension/worker/running/plain_values.h"
#include "python/extension/worker/running/streams.h"

/* A larger array in RAM may be better off live. */
#define SMALLEST_LIVE (64 << 10)

static bool stands_apart(const struct task *task)
{
    return task->is_inspection && !inputs_are_shared(task);
}

int outputs_join(struct task *task)
{
    return stands_apart(task) ? 0 : streams_join(task);
}

int outputs_finish(struct task *task)
{
    return stands_apart(task) ? 0 : streams_finish(task);
}

static size_t end_of(const struct piece *pieces, size_t count)
{
    return pieces[count - 1].offset + pieces[count - 1].size;
}

static int copy_from_host(struct task *task, const struct piece *pieces, size_t count)
{
    char *target = plain_bytes_allocate(task, end_of(pieces, count));
    for (size_t i = 0; target != NULL && i < count; i++) {
        size_t start_of_gap = i != 0 ? end_of(pieces, i) : 0;
        memset(target + start_of_gap, 0, pieces[i].offset - start_of_gap);
        memcpy(target + pieces[i].offset, pieces[i].data, pieces[i].size);
    }
    return target != NULL ? 0 : -1;
}

/* A library may reuse its memory on any stream as soon as it is freed, so all streams are made to
 * wait for the copy. */
static int copy_from_device(struct task *task, const struct piece *pieces, size_t count)
{
    cc_call *call = task->call;
    cc_status status;
    WITHOUT_GIL(status = cc_allocate(call, (size_t)task->output, end_of(pieces, count)));
    if (task_check(task, status) != 0) {
        return -1;
    }
    char *target = call->outputs[task->output]->data;
    bool may_be_reused = false;
    for (const struct piece *piece = pieces; piece < pieces + count; piece++) {
        if (streams_copy(task, target + piece->offset, piece->data, piece->size) != 0) {
            return -1;
        }
        may_be_reused |= inputs_find(task, piece->data, piece->size) == call->n_inputs;
    }
    return may_be_reused ? streams_fork(task) : 0;
}

int outputs_store_from_device(struct task *task, void *data, size_t size, PyObject *holder)
{
    const struct piece whole = {data, size};
    int outcome = streams_join(task) == 0 ? inputs_view(task, data, size) : -1;
    if (outcome == 0 && allocator_claim(data, size)) {
        Py_CLEAR(holder);
        if (!allocator_adopt(task->call, (size_t)task->output, data, size)) {
            outcome = copy_from_device(task, &whole, 1);
            allocator_unclaim(data);
        }
    } else if (outcome == 0) {
        outcome = copy_from_device(task, &whole, 1);
    }
    Py_XDECREF(holder);
    return outcome < 0 ? -1 : 0;
}

static int set_layout(struct task *task, const struct array *array)
{
    return task_check(task, cc_set_metadata(task->call, (size_t)task->output, &array->layout,
                                            array_layout_size(&array->layout)));
}

/* The task may have left any stream current, and only the default one waits for the others. */
static int make_contiguous(struct task *task, PyObject **value, struct array *array)
{
    if (streams_join(task) != 0 || streams_reset(task) != 0) {
        return -1;
    }
    PyObject *copy = PyObject_CallMethodObjArgs(*value, names.copy, NULL);
    task->order = TASK_UNORDERED;
    if (copy == NULL) {
        return -1;
    }
    Py_DECREF(*value);
    *value = copy;
    return array_describe(copy, array);
}

/* Takes the reference to the container's arrays. */
static int write_container(struct task *task, const struct container *container)
{
    const struct piece *pieces = container->pieces;
    size_t count = container->count;
    int status = task_check(task, cc_set_metadata(task->call, (size_t)task->output,
                                                  container->metadata, container->metadata_size));
    if (status == 0 && !container->on_device) {
        status = outputs_finish(task) == 0 ? copy_from_host(task, pieces, count) : -1;
    } else if (status == 0 && count > 1) {
        status = streams_join(task) == 0 ? copy_from_device(task, pieces, count) : -1;
    } else if (status == 0) {
        return outputs_store_from_device(task, pieces->data, pieces->size, container->arrays);
    }
    Py_DECREF(container->arrays);
    return status;
}

/* Each of the next four returns 1 if it has stored the value, and 0 if that is for another. */

static int store_device_array(struct task *task, PyObject **value, struct array *array)
{
    if (array->form == ARRAY_STRIDED && make_contiguous(task, value, array) != 0) {
        return -1;
    }
    if (array->form != ARRAY_CONTIGUOUS) {
        return 0;
    }
    if (set_layout(task, array) != 0) {
        return -1;
    }
    PyObject *holder = *value;
    *value = NULL;
    return outputs_store_from_device(task, array->data, array->size, holder) == 0 ? 1 : -1;
}

static int store_container(struct task *task, PyObject **value)
{
    struct container container;
    int outcome = container_describe(*value, &container);
    if (outcome != 1) {
        return outcome;
    }
    bool is_small = end_of(container.pieces, container.count) < SMALLEST_LIVE;
    if (container.on_device ? !task->on_device : !is_small) {
        Py_DECREF(container.arrays);
        return 0;
    }
    Py_CLEAR(*value);
    return write_container(task, &container) == 0 ? 1 : -1;
}

static int store_host_array(struct task *task, const struct array *array)
{
    if (array->form != ARRAY_CONTIGUOUS) {
        return 0;
    }
    int outcome = outputs_finish(task) == 0 ? inputs_view(task, array->data, array->size) : -1;
    if (outcome == 0 && array->size < SMALLEST_LIVE) {
        outcome = plain_bytes_store(task, array->data, array->size) == 0 ? 1 : -1;
    }
    return outcome == 1 && set_layout(task, array) != 0 ? -1 : outcome;
}

static int store_other_value(struct task *task, PyObject **value)
{
    enum plain_kind kind;
    if (plain_value_classify(*value, &kind) != 0) {
        return -1;
    }
    int outcome = kind != PLAIN_BUILTIN ? store_container(task, value) : 0;
    if (outcome != 0 || kind == PLAIN_NOT) {
        return outcome;
    }
    if (kind == PLAIN_WITH_ARRAYS && outputs_finish(task) != 0) {
        return -1;
    }
    return plain_value_store(task, *value) == 0 ? 1 : -1;
}

/* A value stays live only if nothing else refers to it, so a list takes the reference. */
static int store_in_python(struct task *task, PyObject *value)
{
    inputs_forget_copies(task);
    PyObject *box = Py_BuildValue("[N]", value);
    int status = box != NULL ? discard(CALL(helpers.store, task, box)) : -1;
    Py_XDECREF(box);
    return status;
}

int outputs_store(struct task *task, PyObject *value)
{
    struct array array;
    int outcome = outputs_join(task) == 0 ? array_describe(value, &array) : -1;
    if (outcome == 0 && array.form == ARRAY_OTHER) {
        outcome = store_other_value(task, &value);
    } else if (outcome == 0 && !array.on_device) {
        outcome = store_host_array(task, &array);
    } else if (outcome == 0 && task->on_device) {
        outcome = store_device_array(task, &value, &array);
    }
    if (outcome == 0) {
        return store_in_python(task, value);
    }
    Py_XDECREF(value);
    return outcome < 0 ? -1 : 0;
}
