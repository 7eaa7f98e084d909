/* A *result* is one output of a node that is not inlined. It gets a slot of the batch when its node
 * is submitted, or for a future and a deferred node when it is first read. */
#include "python/extension/client/graph/tasks.h"

#include "python/extension/client/batch.h"
#include "python/extension/client/graph/encoding.h"
#include "python/extension/client/graph/order.h"

#define NO_SLOT SIZE_MAX

struct submitter {
    struct graph *graph;
    PyObject *delegate;
    PyObject *batch, *options, *label, *deferred; /* These are attributes of the delegate. */
    struct encoder encoder;
    struct task_nodes task;
    struct numbers roots;      /* These are the nodes that the client submits, puts or runs. */
    size_t *n_readers, *slots; /* Each result has an item. */
    size_t *input_slots, input_slots_capacity;
};

static bool is_root(const struct node *node)
{
    return !node->is_inlined && node->future == NULL && node->kind != NODE_OUTPUT;
}

static struct node *producer_of(const struct graph *graph, struct node *node)
{
    return node->kind == NODE_OUTPUT ? &graph->nodes[model_tokens(graph, node)->index] : node;
}

/* It leaves each root's position among the roots in `operand`. */
static int number_results(struct submitter *self)
{
    struct graph *graph = self->graph;
    size_t count = 0;
    for (size_t i = 0; i < graph->sorted.count && count < NO_INDEX / 2; i++) {
        struct node *node = &graph->nodes[graph->sorted.items[i]];
        if (node->kind == NODE_OUTPUT) {
            node->result = producer_of(graph, node)->result + node->output;
        } else if (!node->is_inlined || node->future != NULL) {
            node->result = (uint32_t)count;
            count += Py_MAX(node->n_outputs, 1);
        }
        node->operand = (uint32_t)self->roots.count;
        if (is_root(node) && numbers_push(&self->roots, graph->sorted.items[i]) != 0) {
            return -1;
        }
    }
    self->n_readers = count < NO_INDEX / 2 ? PyMem_Calloc(count, sizeof(size_t)) : NULL;
    self->slots = self->n_readers != NULL ? PyMem_Calloc(count, sizeof(size_t)) : NULL;
    if (self->slots == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    for (size_t i = 0; i < count; i++) {
        self->slots[i] = NO_SLOT;
    }
    return 0;
}

/* A deferred node reads each of its dependencies, though several may be aliases of one node. */
static int gather(struct submitter *self, uint32_t root)
{
    const struct node *node = &self->graph->nodes[root];
    if (node->kind != NODE_DEFERRED) {
        return walks_gather(self->graph, root, &self->task);
    }
    self->task.inputs.count = 0;
    for (uint32_t i = 0; i < node->n_tokens; i++) {
        if (numbers_push(&self->task.inputs, model_tokens(self->graph, node)[i].index) != 0) {
            return -1;
        }
    }
    return 0;
}

/* Counts the reads of a root, and adds the positions of the roots that it waits for to `needs`. */
static int count_reads(struct submitter *self, uint32_t root, struct numbers *needs)
{
    struct graph *graph = self->graph;
    if (gather(self, root) != 0) {
        return -1;
    }
    uint32_t visit = ++graph->visit;
    for (size_t i = 0; i < self->task.inputs.count; i++) {
        struct node *input = &graph->nodes[self->task.inputs.items[i]];
        self->n_readers[input->result]++;
        struct node *producer = producer_of(graph, input);
        if (is_root(producer) && producer->visit != visit) {
            producer->visit = visit;
            if (numbers_push(needs, producer->operand) != 0) {
                return -1;
            }
        }
    }
    return 0;
}

/* Counts each result's readers, and stores the positions of the roots in the order to submit them.
 */
static int plan(struct submitter *self, uint32_t *order)
{
    struct graph *graph = self->graph;
    struct numbers starts = {0};
    struct numbers needs = {0};
    uint8_t *flags = PyMem_Calloc(self->roots.count, sizeof *flags);
    int status = flags != NULL ? numbers_push(&starts, 0) : -1;
    for (size_t i = 0; status == 0 && i < self->roots.count; i++) {
        status = count_reads(self, self->roots.items[i], &needs) != 0
                     ? -1
                     : numbers_push(&starts, (uint32_t)needs.count);
    }
    for (size_t i = 0; status == 0 && i < graph->wanted.count; i++) {
        struct node *node = &graph->nodes[graph->wanted.items[i]];
        if (node->future == NULL) {
            self->n_readers[node->result]++;
            flags[producer_of(graph, node)->operand] |= ORDER_WANTED;
        }
    }
    struct order_graph tasks = {(uint32_t)self->roots.count, starts.items, needs.items, flags};
    if (flags == NULL || (status == 0 && !order_tasks(&tasks, order))) {
        PyErr_NoMemory();
        status = -1;
    }
    PyMem_Free(starts.items);
    PyMem_Free(needs.items);
    PyMem_Free(flags);
    return status;
}

/* The keys of a layer have one label, which Dask remembers by the layer's name. */
static PyObject *label_of(const struct submitter *self, const struct node *node)
{
    PyObject *key = self->graph->nodes[node->origin].key;
    bool is_in_layer = PyTuple_CheckExact(key) && PyTuple_Size(key) != 0;
    PyObject *name = is_in_layer ? PyTuple_GetItem(key, 0) : key;
    return CALL(self->label, name);
}

/* Makes a future the node's result. It takes the reference, which may be NULL. */
static int hold(struct submitter *self, const struct node *node, PyObject *future)
{
    PyObject *slot =
        model_call(self->batch, "add_future",
                   Py_BuildValue("(Nn)", future, (Py_ssize_t)self->n_readers[node->result]));
    self->slots[node->result] = slot != NULL ? PyLong_AsSize_t(slot) : NO_SLOT;
    Py_XDECREF(slot);
    return self->slots[node->result] != NO_SLOT ? 0 : -1;
}

static int make_slot(struct submitter *self, const struct node *node)
{
    if (self->slots[node->result] != NO_SLOT) {
        return 0;
    }
    return hold(self, node,
                node->future != NULL
                    ? Py_NewRef(node->future)
                    : PyObject_CallMethod(self->deferred, "finish", "(O)", node->key));
}

static PyObject *futures_of(struct submitter *self, const struct numbers *nodes)
{
    PyObject *futures = PyList_New((Py_ssize_t)nodes->count);
    for (size_t i = 0; futures != NULL && i < nodes->count; i++) {
        const struct node *node = &self->graph->nodes[nodes->items[i]];
        PyObject *future = Py_XNewRef(node->future);
        if (future == NULL && make_slot(self, node) == 0) {
            future = model_call(
                self->batch, "future",
                Py_BuildValue("(nN)", (Py_ssize_t)self->slots[node->result], label_of(self, node)));
        }
        if (future == NULL || PyList_SetItem(futures, (Py_ssize_t)i, future) != 0) {
            Py_CLEAR(futures);
        }
    }
    return futures;
}

static int find_input_slots(struct submitter *self)
{
    const struct numbers *inputs = &self->task.inputs;
    size_t *slots = binding_reserve(self->input_slots, &self->input_slots_capacity, inputs->count,
                                    sizeof *slots);
    if (slots == NULL) {
        return -1;
    }
    self->input_slots = slots;
    for (size_t i = 0; i < inputs->count; i++) {
        const struct node *input = &self->graph->nodes[inputs->items[i]];
        if (make_slot(self, input) != 0) {
            return -1;
        }
        slots[i] = self->slots[input->result];
    }
    return 0;
}

/* The delegate has a pair of options, or a function that returns the pair for a key. */
static PyObject *options_of(const struct submitter *self, const struct node *node)
{
    PyObject *pair =
        PyTuple_Check(self->options) ? Py_NewRef(self->options) : CALL(self->options, node->key);
    PyObject *options = pair != NULL ? PySequence_GetItem(pair, self->encoder.only_packs) : NULL;
    Py_XDECREF(pair);
    return options;
}

static int submit_task(struct submitter *self, const struct node *node)
{
    if (encoding_encode(&self->encoder, &self->task) != 0 || find_input_slots(self) != 0) {
        return -1;
    }
    /* The items of a result are not that result, even if there is only one. */
    uint8_t digest[sizeof node->digest];
    memcpy(digest, node->digest, sizeof digest);
    digest[0] ^= node->n_outputs != 0;
    PyObject *further_inputs = self->encoder.further_inputs;
    struct batch_task task = {
        .options = options_of(self, node),
        .args = self->encoder.bytes.data,
        .args_size = self->encoder.bytes.size,
        .slots = self->input_slots,
        .n_slots = self->task.inputs.count,
        .inputs = PyObject_Size(further_inputs) != 0 ? further_inputs : NULL,
        .digest = self->graph->has_digests ? digest : NULL,
        .digest_size = self->graph->has_digests ? sizeof digest : 0,
        .n_readers = self->n_readers + node->result,
        .n_outputs = Py_MAX(node->n_outputs, 1),
    };
    task.label = task.options != NULL ? label_of(self, node) : NULL;
    Py_ssize_t first = task.label != NULL ? batch_submit(self->batch, &task) : -1;
    for (size_t i = 0; first >= 0 && i < task.n_outputs; i++) {
        self->slots[node->result + i] = (size_t)first + i;
    }
    Py_XDECREF(task.options);
    Py_XDECREF(task.label);
    return first < 0 ? -1 : 0;
}

/* Data with futures in it cannot be put, and is the result of a task that has no steps. */
static int submit_data(struct submitter *self, const struct node *node)
{
    const struct graph *graph = self->graph;
    PyObject *future = PyObject_CallMethod(
        self->delegate, "put", "(Oy#)", graph->values[model_tokens(graph, node)->index].object,
        graph->has_digests ? (const char *)node->digest : NULL, (Py_ssize_t)sizeof node->digest);
    if (future != Py_None) {
        return hold(self, node, future);
    }
    Py_DECREF(future);
    return submit_task(self, node);
}

static int submit_root(struct submitter *self, uint32_t root)
{
    const struct node *node = &self->graph->nodes[root];
    if (model_tick(self->graph) != 0 || gather(self, root) != 0) {
        return -1;
    }
    if (node->kind != NODE_DEFERRED) {
        return node->kind == NODE_DATA ? submit_data(self, node) : submit_task(self, node);
    }
    return discard(
        model_call(self->deferred, "start",
                   Py_BuildValue("(ON)", node->key, futures_of(self, &self->task.inputs))));
}

static int submit_all(struct submitter *self)
{
    if (number_results(self) != 0) {
        return -1;
    }
    uint32_t *order = binding_allocate(self->roots.count, sizeof *order);
    if (order == NULL) {
        return -1;
    }
    int status = plan(self, order);
    for (size_t i = 0; status == 0 && i < self->roots.count; i++) {
        status = submit_root(self, self->roots.items[order[i]]);
    }
    PyMem_Free(order);
    return status;
}

PyObject *tasks_submit(struct graph *graph, PyObject *delegate)
{
    struct submitter self = {.graph = graph, .delegate = delegate};
    PyObject *futures = NULL;
    if ((self.batch = PyObject_GetAttrString(delegate, "batch")) != NULL &&
        (self.options = PyObject_GetAttrString(delegate, "options")) != NULL &&
        (self.label = PyObject_GetAttrString(delegate, "label")) != NULL &&
        (self.deferred = PyObject_GetAttrString(delegate, "deferred")) != NULL &&
        encoding_start(&self.encoder, graph, delegate) == 0 && submit_all(&self) == 0) {
        futures = futures_of(&self, &graph->wanted);
    }
    encoding_end(&self.encoder);
    walks_free(&self.task);
    Py_XDECREF(self.batch);
    Py_XDECREF(self.options);
    Py_XDECREF(self.label);
    Py_XDECREF(self.deferred);
    PyMem_Free(self.roots.items);
    PyMem_Free(self.n_readers);
    PyMem_Free(self.slots);
    PyMem_Free(self.input_slots);
    return futures;
}
