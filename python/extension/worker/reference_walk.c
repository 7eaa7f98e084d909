/* Counts the references that the parts of a value have to each other. A part with more references
 * than those is also held outside the value. _worker/live/ownership.py knows the classes.
 *
 * The walk holds each part that it has yet to visit, since the Python code that it calls lets other
 * threads run. */
#include "python/extension/worker/reference_walk.h"

enum treatment { SKIP, TRAVERSE, TRAVERSE_UNLESS_WEAKLY_HELD, TRAVERSE_IF_DEAD, ASK };

/* On the stack, `n_edges` is 1 for an object that has no other reference, which can be met only
 * once. In a record it counts the references that have been met. */
struct part {
    PyObject *object;
    Py_ssize_t n_edges;
};

struct parts {
    struct part *items;
    size_t count;
    size_t capacity;
};

struct walk {
    PyObject *treatment_of;
    PyObject *parts_of;
    PyObject *count_weak_references;
    PyObject *last_type; /* Neighbours often have one type, so the last answer is kept. */
    long last_treatment;
    struct parts stack;
    struct parts records;
    PyObject *indexes; /* This has the index of each record, by its object's address. */
};

static int append(struct parts *parts, PyObject *object, Py_ssize_t n_edges)
{
    struct part *items =
        binding_reserve(parts->items, &parts->capacity, parts->count + 1, sizeof *items);
    if (items == NULL) {
        return -1;
    }
    parts->items = items;
    parts->items[parts->count++] = (struct part){Py_NewRef(object), n_edges};
    return 0;
}

static void free_parts(struct parts *parts)
{
    while (parts->count != 0) {
        Py_DECREF(parts->items[--parts->count].object);
    }
    PyMem_Free(parts->items);
}

static int push(PyObject *object, void *stack)
{
    bool is_atom = object == Py_None || PyLong_CheckExact(object) || PyFloat_CheckExact(object) ||
                   PyUnicode_CheckExact(object) || PyBytes_CheckExact(object);
    return is_atom ? 0 : append(stack, object, Py_REFCNT(object) == 1);
}

static int push_referents(struct walk *walk, PyObject *object)
{
    traverseproc traverse = (traverseproc)PyType_GetSlot(Py_TYPE(object), Py_tp_traverse);
    bool reports = PyType_IS_GC(Py_TYPE(object)) && traverse != NULL;
    return reports ? traverse(object, push, &walk->stack) : 0;
}

/* Takes the reference to a number, which may be NULL. Returns -1 in that case. */
static long to_long(PyObject *number)
{
    long value = number != NULL ? PyLong_AsLong(number) : -1;
    Py_XDECREF(number);
    return value;
}

static long treatment_of_reference(PyObject *reference)
{
    PyObject *referent = PyObject_CallNoArgs(reference);
    if (referent == NULL) {
        return -1;
    }
    long treatment = referent == Py_None ? TRAVERSE : ASK;
    Py_DECREF(referent);
    return treatment;
}

static long treatment_of(struct walk *walk, PyObject *object)
{
    PyObject *type = (PyObject *)Py_TYPE(object);
    if (type != walk->last_type) {
        Py_XDECREF(walk->last_type);
        walk->last_type = Py_NewRef(type);
        walk->last_treatment = to_long(CALL(walk->treatment_of, type));
    }
    if (walk->last_treatment == TRAVERSE_IF_DEAD) {
        return treatment_of_reference(object);
    }
    if (walk->last_treatment != TRAVERSE_UNLESS_WEAKLY_HELD) {
        return walk->last_treatment;
    }
    long count = to_long(CALL(walk->count_weak_references, object));
    if (count < 0) {
        return -1;
    }
    return count == 0 ? TRAVERSE : ASK;
}

/* Counts one more reference to the object. Returns 1 if that is the first. */
static int count_edge(struct walk *walk, PyObject *object)
{
    PyObject *address = PyLong_FromVoidPtr(object);
    if (address == NULL) {
        return -1;
    }
    PyObject *known = PyDict_GetItem(walk->indexes, address);
    int outcome = 0;
    if (known != NULL) {
        walk->records.items[PyLong_AsSize_t(known)].n_edges++;
    } else {
        PyObject *index = PyLong_FromSize_t(walk->records.count);
        bool is_added = index != NULL && append(&walk->records, object, 1) == 0 &&
                        PyDict_SetItem(walk->indexes, address, index) == 0;
        outcome = is_added ? 1 : -1;
        Py_XDECREF(index);
    }
    Py_DECREF(address);
    return outcome;
}

/* The object has the latest record. */
static int ask(struct walk *walk, PyObject *object)
{
    PyObject *parts = CALL(walk->parts_of, object);
    if (parts == NULL) {
        return -1;
    }
    if (parts == Py_None) {
        walk->records.items[walk->records.count - 1].n_edges = PY_SSIZE_T_MAX / 2;
    }
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && PyList_Check(parts) && i < PyList_Size(parts); i++) {
        status = push(PyList_GetItem(parts, i), &walk->stack);
    }
    Py_DECREF(parts);
    return status;
}

static int visit(struct walk *walk, struct part part)
{
    long treatment = treatment_of(walk, part.object);
    if (treatment <= SKIP) {
        return (int)treatment;
    }
    int is_new = part.n_edges == 1 && treatment != ASK ? 1 : count_edge(walk, part.object);
    if (is_new != 1) {
        return is_new;
    }
    return treatment == ASK ? ask(walk, part.object) : push_referents(walk, part.object);
}

static PyObject *list_shared(const struct walk *walk)
{
    PyObject *shared = PyList_New(0);
    for (size_t i = 0; shared != NULL && i < walk->records.count; i++) {
        const struct part *record = &walk->records.items[i];
        bool is_shared = Py_REFCNT(record->object) - 1 > record->n_edges; /* The record has one. */
        if (is_shared && PyList_Append(shared, record->object) != 0) {
            Py_CLEAR(shared);
        }
    }
    return shared;
}

static PyObject *find_shared_parts(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct walk walk = {0};
    PyObject *box = NULL;
    if (!PyArg_ParseTuple(arguments, "O!OOO", &PyList_Type, &box, &walk.treatment_of,
                          &walk.parts_of, &walk.count_weak_references)) {
        return NULL;
    }
    walk.indexes = PyDict_New();
    int status = walk.indexes != NULL ? push_referents(&walk, box) : -1;
    while (status == 0 && walk.stack.count != 0) {
        struct part part = walk.stack.items[--walk.stack.count];
        status = visit(&walk, part);
        Py_DECREF(part.object);
    }
    PyObject *shared = status == 0 ? list_shared(&walk) : NULL;
    free_parts(&walk.stack);
    free_parts(&walk.records);
    Py_XDECREF(walk.indexes);
    Py_XDECREF(walk.last_type);
    return shared;
}

int reference_walk_register(PyObject *module)
{
    static PyMethodDef functions[] = {{"find_shared_parts", find_shared_parts, METH_VARARGS, NULL},
                                      {NULL, NULL, 0, NULL}};
    return PyModule_AddFunctions(module, functions);
}
