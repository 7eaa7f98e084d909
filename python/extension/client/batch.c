/* Counts the readers of a graph's results, and releases each result after the last. */
#include "python/extension/client/batch.h"

#include "python/extension/client/future.h"
#include "python/extension/client/task.h"

/* While a slot has readers left, its future owns the result if it has one, and else the batch. */
struct slot {
    cc_future id;
    PyObject *future;
    size_t n_readers;
};

struct numbers {
    size_t *items;
    size_t capacity;
};

_Static_assert(sizeof(size_t) == sizeof(cc_future), "one kind of array holds both");

/* This stands for the slot of an input that is given as a future. */
#define NO_SLOT SIZE_MAX

struct batch {
    PyObject base;
    PyObject *client;
    struct connection *connection;
    struct slot *slots;
    size_t n_slots;
    size_t slots_capacity;
    /* A call may run Python code or wait, and meanwhile no other may change the batch. */
    bool is_busy;
    bool is_closed;
    /* These are room for one task. */
    struct numbers input_ids;
    struct numbers input_slots;
    struct numbers output_ids;
    struct numbers output_sizes;
    struct numbers n_readers;
};

static PyTypeObject *batch_type;

static int reserve(struct numbers *numbers, size_t count)
{
    size_t *items = binding_reserve(numbers->items, &numbers->capacity, count, sizeof *items);
    numbers->items = items != NULL ? items : numbers->items;
    return items != NULL ? 0 : -1;
}

static int reserve_slots(struct batch *self, size_t count)
{
    struct slot *slots =
        binding_reserve(self->slots, &self->slots_capacity, self->n_slots + count, sizeof *slots);
    self->slots = slots != NULL ? slots : self->slots;
    return slots != NULL ? 0 : -1;
}

static void let_go(struct batch *self, struct slot *slot)
{
    if (slot->id != 0) {
        connection_release(self->connection, slot->id);
        slot->id = 0;
    }
    Py_CLEAR(slot->future);
}

static void let_go_if_read(struct batch *self, size_t index)
{
    if (self->slots[index].n_readers == 0) {
        let_go(self, &self->slots[index]);
    }
}

static void let_all_go(struct batch *self)
{
    while (self->n_slots != 0) {
        let_go(self, &self->slots[--self->n_slots]);
    }
}

static int begin_call(struct batch *self)
{
    if (self->is_busy || self->is_closed || self->client == NULL) {
        PyErr_Format(PyExc_RuntimeError, "the batch is %s", self->is_busy ? "in use" : "closed");
        return -1;
    }
    self->is_busy = true;
    return 0;
}

/* A close that came during the call takes effect here. */
static void end_call(struct batch *self)
{
    if (self->is_closed) {
        let_all_go(self);
    }
    self->is_busy = false;
}

/* Counts a reader, and returns the slot. */
static struct slot *read_slot(struct batch *self, size_t index)
{
    if (index >= self->n_slots) {
        PyErr_Format(PyExc_IndexError, "the batch has no slot %zu", index);
        return NULL;
    }
    if (self->slots[index].n_readers == 0) {
        PyErr_Format(PyExc_ValueError, "slot %zu has had all its readers", index);
        return NULL;
    }
    self->slots[index].n_readers--;
    return &self->slots[index];
}

static int add_slot_input(struct batch *self, size_t *count, size_t index)
{
    const struct slot *slot = read_slot(self, index);
    if (slot == NULL) {
        return -1;
    }
    self->input_ids.items[*count] =
        slot->future != NULL ? ((struct future *)slot->future)->id : slot->id;
    self->input_slots.items[(*count)++] = index;
    return 0;
}

/* Returns the inputs as a tuple in which each future is the client's own. */
static PyObject *adopt_inputs(struct batch *self, PyObject *given)
{
    PyObject *inputs = PySequence_Tuple(given);
    PyObject *others = NULL;
    for (Py_ssize_t i = 0, count = inputs != NULL ? PyTuple_Size(inputs) : 0; i < count; i++) {
        PyObject *input = PyTuple_GetItem(inputs, i);
        if (PyLong_Check(input) || future_id_for(input, self->client) != 0) {
            continue;
        }
        others = others != NULL ? others : PyList_New(0);
        if (others == NULL || PyList_Append(others, input) != 0) {
            Py_CLEAR(inputs);
            break;
        }
    }
    if (inputs == NULL || others == NULL) {
        Py_XDECREF(others);
        return inputs;
    }
    PyObject *own = future_adopt(self->client, others);
    PyObject *mixed = own != NULL ? PyTuple_New(PyTuple_Size(inputs)) : NULL;
    for (Py_ssize_t i = 0, next = 0; mixed != NULL && i < PyTuple_Size(inputs); i++) {
        PyObject *input = PyTuple_GetItem(inputs, i);
        bool is_other = next < PyList_Size(others) && input == PyList_GetItem(others, next);
        input = is_other ? PySequence_GetItem(own, next++) : Py_NewRef(input);
        if (input == NULL || PyTuple_SetItem(mixed, i, input) != 0) {
            Py_CLEAR(mixed);
        }
    }
    Py_XDECREF(own);
    Py_DECREF(others);
    Py_DECREF(inputs);
    return mixed;
}

static int add_input(struct batch *self, size_t *count, PyObject *input)
{
    if (future_check(input)) {
        self->input_ids.items[*count] = ((struct future *)input)->id;
        self->input_slots.items[(*count)++] = NO_SLOT;
        return 0;
    }
    size_t index;
    return binding_to_size(input, &index) ? add_slot_input(self, count, index) : -1;
}

/* `count` tells how many inputs have been read, also after a failure. */
static int read_inputs(struct batch *self, const struct batch_task *task, PyObject *inputs,
                       size_t *count)
{
    Py_ssize_t n_more = inputs != NULL ? PyTuple_Size(inputs) : 0;
    size_t total = task->n_slots + (size_t)n_more;
    if (reserve(&self->input_ids, total) != 0 || reserve(&self->input_slots, total) != 0) {
        return -1;
    }
    for (size_t i = 0; i < task->n_slots; i++) {
        if (add_slot_input(self, count, task->slots[i]) != 0) {
            return -1;
        }
    }
    for (Py_ssize_t i = 0; i < n_more; i++) {
        if (add_input(self, count, PyTuple_GetItem(inputs, i)) != 0) {
            return -1;
        }
    }
    return 0;
}

static int describe_outputs(struct batch *self, cc_task *task, size_t count)
{
    if (count == 0) {
        PyErr_SetString(PyExc_ValueError, "a task has at least one output");
        return -1;
    }
    if (reserve_slots(self, count) != 0 || reserve(&self->output_ids, count) != 0 ||
        reserve(&self->output_sizes, count) != 0) {
        return -1;
    }
    task->output_sizes = NULL;
    task->n_outputs = 0;
    if (count > 1) {
        for (size_t i = 0; i < count; i++) {
            self->output_sizes.items[i] = CC_SIZE_LATER;
        }
        task->output_size = 0;
        task->output_sizes = self->output_sizes.items;
        task->n_outputs = count;
    }
    return 0;
}

static int post(struct batch *self, const struct batch_task *task, size_t n_inputs)
{
    struct task_draft draft;
    if (task_begin(&draft, task->options, task->label) != 0 ||
        (task->digest != NULL && task_set_digest(&draft, task->digest, task->digest_size) != 0) ||
        describe_outputs(self, &draft.task, task->n_outputs) != 0) {
        return -1;
    }
    draft.task.args = task->args;
    draft.task.args_size = task->args_size;
    draft.task.inputs = self->input_ids.items;
    draft.task.n_inputs = n_inputs;
    return connection_submit(self->connection, &draft.task, self->output_ids.items);
}

/* A task that fails to be submitted has read nothing. */
static Py_ssize_t submit_task(struct batch *self, const struct batch_task *task)
{
    PyObject *inputs = NULL;
    if (task->inputs != NULL && (inputs = adopt_inputs(self, task->inputs)) == NULL) {
        return -1;
    }
    size_t first = self->n_slots;
    size_t n_inputs = 0;
    bool is_posted =
        read_inputs(self, task, inputs, &n_inputs) == 0 && post(self, task, n_inputs) == 0;
    for (size_t i = 0; is_posted && i < task->n_outputs; i++) {
        self->slots[self->n_slots++] =
            (struct slot){self->output_ids.items[i], .n_readers = task->n_readers[i]};
    }
    for (size_t i = 0; i < n_inputs; i++) {
        size_t index = self->input_slots.items[i];
        if (index != NO_SLOT) {
            self->slots[index].n_readers += !is_posted;
            let_go_if_read(self, index);
        }
    }
    for (size_t index = first; index < self->n_slots; index++) {
        let_go_if_read(self, index);
    }
    Py_XDECREF(inputs);
    return is_posted ? (Py_ssize_t)first : -1;
}

Py_ssize_t batch_submit(PyObject *batch, const struct batch_task *task)
{
    if (!PyObject_TypeCheck(batch, batch_type)) {
        PyErr_Format(PyExc_TypeError, "%R is not a batch", batch);
        return -1;
    }
    struct batch *self = (struct batch *)batch;
    if (begin_call(self) != 0) {
        return -1;
    }
    Py_ssize_t slot = submit_task(self, task);
    end_call(self);
    return slot;
}

static int read_readers(struct batch *self, PyObject *given, struct batch_task *task)
{
    bool is_single = PyLong_Check(given);
    Py_ssize_t count = is_single ? 1 : PySequence_Size(given);
    if (count < 0 || reserve(&self->n_readers, (size_t)count) != 0) {
        return -1;
    }
    task->n_readers = self->n_readers.items;
    task->n_outputs = (size_t)count;
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < count; i++) {
        PyObject *item = is_single ? Py_NewRef(given) : PySequence_GetItem(given, i);
        status = item != NULL && binding_to_size(item, &self->n_readers.items[i]) ? 0 : -1;
        Py_XDECREF(item);
    }
    return status;
}

static int read_bytes(PyObject *given, const void **data, size_t *size)
{
    char *start;
    Py_ssize_t length;
    if (PyBytes_AsStringAndSize(given, &start, &length) != 0) {
        return -1;
    }
    *data = start;
    *size = (size_t)length;
    return 0;
}

static PyObject *submit(struct batch *self, PyObject *const *given, Py_ssize_t count)
{
    enum { OPTIONS, LABEL, ARGS, INPUTS, DIGEST, N_READERS, N_GIVEN };
    if (binding_expect_arguments("submit", count, N_GIVEN) != 0 || begin_call(self) != 0) {
        return NULL;
    }
    struct batch_task task = {given[OPTIONS], given[LABEL], .inputs = given[INPUTS]};
    bool is_read = read_bytes(given[ARGS], &task.args, &task.args_size) == 0 &&
                   (given[DIGEST] == Py_None ||
                    read_bytes(given[DIGEST], &task.digest, &task.digest_size) == 0) &&
                   read_readers(self, given[N_READERS], &task) == 0;
    Py_ssize_t slot = is_read ? submit_task(self, &task) : -1;
    end_call(self);
    return slot >= 0 ? PyLong_FromSsize_t(slot) : NULL;
}

static PyObject *hold(struct batch *self, PyObject *future, size_t n_readers)
{
    PyObject *given = PyTuple_Pack(1, future);
    PyObject *inputs = given != NULL ? adopt_inputs(self, given) : NULL;
    Py_XDECREF(given);
    if (inputs == NULL) {
        return NULL;
    }
    PyObject *own = PyTuple_GetItem(inputs, 0);
    PyObject *index = NULL;
    if (!future_check(own)) {
        PyErr_Format(PyExc_TypeError, "%R is not a future", own);
    } else if (reserve_slots(self, 1) == 0 && (index = PyLong_FromSize_t(self->n_slots)) != NULL) {
        self->slots[self->n_slots++] = (struct slot){0, Py_NewRef(own), n_readers};
        let_go_if_read(self, self->n_slots - 1);
    }
    Py_DECREF(inputs);
    return index;
}

static PyObject *add_future(struct batch *self, PyObject *const *arguments, Py_ssize_t count)
{
    size_t n_readers;
    if (binding_expect_arguments("add_future", count, 2) != 0 ||
        !binding_to_size(arguments[1], &n_readers) || begin_call(self) != 0) {
        return NULL;
    }
    PyObject *index = hold(self, arguments[0], n_readers);
    end_call(self);
    return index;
}

static PyObject *hand_out(struct batch *self, size_t index, PyObject *label)
{
    struct slot *slot = read_slot(self, index);
    if (slot == NULL) {
        return NULL;
    }
    if (slot->future == NULL) {
        struct future *made = future_create(self->client, label);
        if (made == NULL) {
            slot->n_readers++;
            return NULL;
        }
        future_own(made, self->connection, slot->id);
        *slot = (struct slot){0, &made->base, slot->n_readers};
    }
    PyObject *future = Py_NewRef(slot->future);
    let_go_if_read(self, index);
    return future;
}

static PyObject *future_of(struct batch *self, PyObject *const *arguments, Py_ssize_t count)
{
    size_t index;
    if (binding_expect_arguments("future", count, 2) != 0 ||
        !binding_to_size(arguments[0], &index) || begin_call(self) != 0) {
        return NULL;
    }
    PyObject *future = hand_out(self, index, arguments[1]);
    end_call(self);
    return future;
}

static int clear(struct batch *self)
{
    self->is_closed = true;
    if (!self->is_busy) {
        self->is_busy = true;
        end_call(self);
    }
    return 0;
}

static PyObject *close_batch(struct batch *self, PyObject *Py_UNUSED(arguments))
{
    clear(self);
    return Py_NewRef(Py_None);
}

static Py_ssize_t count_slots(struct batch *self)
{
    return (Py_ssize_t)self->n_slots;
}

static int initialize(struct batch *self, PyObject *arguments, PyObject *keywords)
{
    PyObject *client;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O:Batch", (char *[]){"client", NULL},
                                     &client)) {
        return -1;
    }
    if (self->client != NULL) {
        PyErr_SetString(PyExc_RuntimeError, "the batch has a client already");
        return -1;
    }
    self->connection = connection_of(client);
    self->client = self->connection != NULL ? Py_NewRef(client) : NULL;
    return self->client != NULL ? 0 : -1;
}

static int traverse(struct batch *self, visitproc visit, void *arg)
{
    Py_VISIT((PyObject *)Py_TYPE(&self->base));
    Py_VISIT(self->client);
    Py_VISIT((PyObject *)self->connection);
    for (size_t i = 0; i < self->n_slots; i++) {
        Py_VISIT(self->slots[i].future);
    }
    return 0;
}

static void destroy(struct batch *self)
{
    PyObject_GC_UnTrack(self);
    clear(self);
    Py_XDECREF(self->client);
    Py_XDECREF((PyObject *)self->connection);
    PyMem_Free(self->slots);
    PyMem_Free(self->input_ids.items);
    PyMem_Free(self->input_slots.items);
    PyMem_Free(self->output_ids.items);
    PyMem_Free(self->output_sizes.items);
    PyMem_Free(self->n_readers.items);
    binding_free(&self->base);
}

int batch_register(PyObject *module)
{
    static PyMethodDef methods[] = {{"add_future", METHOD(add_future), METH_FASTCALL},
                                    {"submit", METHOD(submit), METH_FASTCALL},
                                    {"future", METHOD(future_of), METH_FASTCALL},
                                    {"close", METHOD(close_batch), METH_NOARGS},
                                    {NULL}};
    static PyType_Slot slots[] = {{Py_tp_init, initialize},
                                  {Py_tp_dealloc, destroy},
                                  {Py_tp_traverse, traverse},
                                  {Py_tp_clear, clear},
                                  {Py_tp_methods, methods},
                                  {Py_sq_length, count_slots},
                                  {0}};
    static PyType_Spec spec = {"cudacluster_client.BatchBase", sizeof(struct batch), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
                               slots};
    batch_type = binding_add_type(module, &spec);
    return batch_type != NULL ? 0 : -1;
}
