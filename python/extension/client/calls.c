/* Divides a call's arguments into inputs and parameters, finds its program, and submits it. */
#include "python/extension/client/calls.h"

#include "python/extension/client/fingerprint.h"
#include "python/extension/client/future.h"
#include "python/extension/client/task.h"
#include "python/extension/common/pickle.h"

/* Larger parameters may have literals that are worth taking out. */
enum { MAX_ARGUMENTS = 128, MAX_PARAMETERS_SIZE = 8192, MAX_AFFIXES_SIZE = 20480 };

/* The objects are borrowed from the call's tuple and dict. */
struct arguments {
    /* Each argument has 0 if it is a parameter, and else 1 more than the index of its input. */
    unsigned char shape[MAX_ARGUMENTS];
    size_t count;
    PyObject *inputs[MAX_ARGUMENTS];
    cc_future input_ids[MAX_ARGUMENTS];
    size_t n_inputs;
    PyObject *parameters[MAX_ARGUMENTS];
    size_t n_parameters;
};

/* Any future but a plain one of the client's own is left for its pickle to deal with. */
static void add_argument(struct arguments *arguments, PyObject *client, PyObject *value)
{
    cc_future id = PyLong_CheckExact(value) ? 0 : future_id_for(value, client);
    PyObject *layout = id != 0 ? ((struct future *)value)->layout : NULL;
    if (id == 0 || (layout != NULL && layout != Py_None)) {
        arguments->parameters[arguments->n_parameters++] = value;
        arguments->shape[arguments->count++] = 0;
        return;
    }
    size_t index = 0;
    while (index < arguments->n_inputs && arguments->inputs[index] != value) {
        index++;
    }
    arguments->inputs[index] = value;
    arguments->input_ids[index] = id;
    arguments->n_inputs += index == arguments->n_inputs;
    arguments->shape[arguments->count++] = (unsigned char)(index + 1);
}

/* Returns false if there are too many. The keywords' values come last. */
static bool divide(struct arguments *arguments, PyObject *client, PyObject *args, PyObject *kwargs)
{
    Py_ssize_t n_args = PyTuple_Size(args);
    if (n_args + PyDict_Size(kwargs) > MAX_ARGUMENTS) {
        return false;
    }
    arguments->count = arguments->n_inputs = arguments->n_parameters = 0;
    for (Py_ssize_t i = 0; i < n_args; i++) {
        add_argument(arguments, client, PyTuple_GetItem(args, i));
    }
    PyObject *value;
    for (Py_ssize_t position = 0; PyDict_Next(kwargs, &position, NULL, &value);) {
        add_argument(arguments, client, value);
    }
    return true;
}

static PyObject *shape_of(const struct arguments *arguments)
{
    return PyBytes_FromStringAndSize((const char *)arguments->shape, (Py_ssize_t)arguments->count);
}

/* Returns the key of a call's program: the function's fingerprint, the shape and the keywords. */
static PyObject *key_of(struct fingerprint *print, const struct arguments *arguments,
                        PyObject *kwargs)
{
    bool fits = fingerprint_add(print, &arguments->count, sizeof arguments->count) &&
                fingerprint_add(print, arguments->shape, arguments->count);
    PyObject *name;
    for (Py_ssize_t position = 0; fits && PyDict_Next(kwargs, &position, &name, NULL);) {
        Py_ssize_t size;
        const char *text = PyUnicode_AsUTF8AndSize(name, &size);
        fits = text != NULL && fingerprint_add(print, &size, sizeof size) &&
               fingerprint_add(print, text, (size_t)size);
    }
    if (!fits) {
        PyErr_Clear();
        return Py_NewRef(Py_None);
    }
    return PyBytes_FromStringAndSize(print->bytes, (Py_ssize_t)print->size);
}

struct target {
    PyObject *client;
    struct connection *connection;
    PyObject *options;
    PyObject *label;    /* Unless it is NULL, it takes the place of the template's. */
    const char *suffix; /* The task's arguments end with these bytes. */
    Py_ssize_t suffix_size;
};

/* Returns the future, or None if the parameters are not plain. */
static PyObject *submit_program(const struct target *target, PyObject *label, PyObject *prefix,
                                const struct arguments *arguments)
{
    char args[MAX_AFFIXES_SIZE + MAX_PARAMETERS_SIZE];
    char *start;
    Py_ssize_t prefix_size;
    struct task_draft draft;
    if (PyBytes_AsStringAndSize(prefix, &start, &prefix_size) != 0 ||
        task_begin(&draft, target->options, label) != 0) {
        return NULL;
    }
    if (prefix_size + target->suffix_size > MAX_AFFIXES_SIZE) {
        return Py_NewRef(Py_None);
    }
    size_t size = 0;
    if (arguments->n_parameters != 0 &&
        (size = pickle_dump_tuple(arguments->parameters, arguments->n_parameters,
                                  args + prefix_size, MAX_PARAMETERS_SIZE)) == 0) {
        return Py_NewRef(Py_None);
    }
    memcpy(args, start, (size_t)prefix_size);
    size += (size_t)prefix_size;
    memcpy(args + size, target->suffix, (size_t)target->suffix_size);
    draft.task.args = args;
    draft.task.args_size = size + (size_t)target->suffix_size;
    draft.task.inputs = arguments->input_ids;
    draft.task.n_inputs = arguments->n_inputs;
    struct future *future = future_create(target->client, label);
    cc_future id;
    if (future == NULL || connection_submit(target->connection, &draft.task, &id) != 0) {
        Py_XDECREF((PyObject *)future);
        return NULL;
    }
    future_own(future, target->connection, id);
    return &future->base;
}

static int expect(bool is_right, const char *kinds)
{
    if (!is_right) {
        PyErr_Format(PyExc_TypeError, "expected %s", kinds);
    }
    return is_right ? 0 : -1;
}

/* Returns the call's key, or None if it has none. `parts` may be NULL. */
static PyObject *identify(struct fingerprint *print, struct arguments *arguments, PyObject *client,
                          PyObject *const *call, PyObject *parts)
{
    if (expect(PyTuple_Check(call[1]) && PyDict_Check(call[2]), "a tuple and a dict") != 0) {
        return NULL;
    }
    if (!fingerprint_take(print, call[0], parts) || !divide(arguments, client, call[1], call[2])) {
        return PyErr_Occurred() != NULL ? NULL : Py_NewRef(Py_None);
    }
    return key_of(print, arguments, call[2]);
}

static PyObject *identify_call(PyObject *Py_UNUSED(module), PyObject *const *given,
                               Py_ssize_t count)
{
    enum { CLIENT, FUNCTION, ARGS, KWARGS, N_GIVEN };
    PyObject *parts;
    if (binding_expect_arguments("identify_call", count, N_GIVEN) != 0 ||
        (parts = PyList_New(0)) == NULL) {
        return NULL;
    }
    struct fingerprint print;
    struct arguments arguments;
    PyObject *key = identify(&print, &arguments, given[CLIENT], &given[FUNCTION], parts);
    if (key == NULL || key == Py_None) {
        Py_DECREF(parts);
        return key;
    }
    return Py_BuildValue("NNN", key, parts, PyBool_FromLong(print.n_functions != 0));
}

static PyObject *tuple_of(PyObject *const *items, size_t count)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple != NULL && i < count; i++) {
        PyTuple_SetItem(tuple, (Py_ssize_t)i, Py_NewRef(items[i]));
    }
    return tuple;
}

static PyObject *divide_arguments(PyObject *Py_UNUSED(module), PyObject *given)
{
    PyObject *client;
    PyObject *args;
    PyObject *kwargs;
    struct arguments arguments;
    if (!PyArg_ParseTuple(given, "OO!O!", &client, &PyTuple_Type, &args, &PyDict_Type, &kwargs)) {
        return NULL;
    }
    if (!divide(&arguments, client, args, kwargs)) {
        return Py_NewRef(Py_None);
    }
    return Py_BuildValue("NNN", shape_of(&arguments),
                         tuple_of(arguments.inputs, arguments.n_inputs),
                         tuple_of(arguments.parameters, arguments.n_parameters));
}

/* Looks a key up, and drops it. A template is a tuple that begins with a label and a prefix.
 * Returns what submit_program() does, and None if there is no template with a prefix. */
static PyObject *submit_by_key(const struct target *target, PyObject *templates, PyObject *key,
                               const struct arguments *arguments)
{
    PyObject *template = key != NULL ? Py_XNewRef(PyDict_GetItemWithError(templates, key)) : NULL;
    Py_XDECREF(key);
    PyObject *prefix = template != NULL ? PyTuple_GetItem(template, 1) : NULL;
    PyObject *future = NULL;
    if (prefix != NULL && prefix != Py_None) {
        PyObject *label = target->label != NULL ? target->label : PyTuple_GetItem(template, 0);
        future = submit_program(target, label, prefix, arguments);
    } else if (PyErr_Occurred() == NULL) {
        future = Py_NewRef(Py_None);
    }
    Py_XDECREF(template);
    return future;
}

static PyObject *submit_known(PyObject *Py_UNUSED(module), PyObject *const *given, Py_ssize_t count)
{
    enum { CLIENT, OPTIONS, TEMPLATES, FUNCTION, ARGS, KWARGS, LABEL, SUFFIX, N_GIVEN };
    if (binding_expect_arguments("submit_known", count, N_GIVEN) != 0) {
        return NULL;
    }
    struct target target = {given[CLIENT], .options = given[OPTIONS],
                            .label = given[LABEL] != Py_None ? given[LABEL] : NULL};
    if (PyBytes_AsStringAndSize(given[SUFFIX], (char **)&target.suffix, &target.suffix_size) != 0 ||
        (target.connection = connection_of(target.client)) == NULL) {
        return NULL;
    }
    struct fingerprint print;
    struct arguments arguments;
    PyObject *key = identify(&print, &arguments, target.client, &given[FUNCTION], NULL);
    PyObject *future = key != NULL && key != Py_None
                           ? submit_by_key(&target, given[TEMPLATES], key, &arguments)
                           : key;
    Py_DECREF(&target.connection->base);
    return future;
}

/* Returns 1 if it has appended the item's future, and 0 if it cannot submit the item. */
static int submit_item(const struct target *target, PyObject *templates, PyObject *args,
                       PyObject *kwargs, PyObject *futures)
{
    struct arguments arguments;
    if (expect(PyTuple_Check(args), "tuples") != 0) {
        return -1;
    }
    if (!divide(&arguments, target->client, args, kwargs)) {
        return 0;
    }
    PyObject *future = submit_by_key(target, templates, shape_of(&arguments), &arguments);
    int outcome = future == NULL ? -1 : future != Py_None;
    if (outcome == 1 && PyList_Append(futures, future) != 0) {
        outcome = -1;
    }
    Py_XDECREF(future);
    return outcome;
}

static PyObject *submit_each(PyObject *Py_UNUSED(module), PyObject *given)
{
    struct target target = {.suffix = ""};
    PyObject *templates;
    PyObject *items;
    PyObject *kwargs;
    PyObject *futures;
    if (!PyArg_ParseTuple(given, "OOO!OO!O!", &target.client, &target.options, &PyDict_Type,
                          &templates, &items, &PyDict_Type, &kwargs, &PyList_Type, &futures) ||
        expect(PyIter_Check(items), "an iterator") != 0 ||
        (target.connection = connection_of(target.client)) == NULL) {
        return NULL;
    }
    PyObject *args = NULL;
    for (size_t i = 1; binding_poll(i) == 0 && (args = PyIter_Next(items)) != NULL; i++) {
        if (submit_item(&target, templates, args, kwargs, futures) != 1) {
            break;
        }
        Py_CLEAR(args);
    }
    Py_DECREF(&target.connection->base);
    if (PyErr_Occurred() != NULL) {
        Py_XDECREF(args);
        return NULL;
    }
    return args != NULL ? args : Py_NewRef(Py_None);
}

int calls_register(PyObject *module)
{
    static PyMethodDef functions[] = {{"identify_call", METHOD(identify_call), METH_FASTCALL},
                                      {"divide_arguments", divide_arguments, METH_VARARGS},
                                      {"submit_known", METHOD(submit_known), METH_FASTCALL},
                                      {"submit_each", submit_each, METH_VARARGS},
                                      {NULL}};
    return PyModule_AddFunctions(module, functions);
}
