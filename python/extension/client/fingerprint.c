/* Walks what cloudpickle would pickle of a function. */
#include "python/extension/client/fingerprint.h"

/* A cache keeps the parts alive, so a longer text is not taken for one. */
enum { LONGEST_TEXT = 16384, LONGEST_COPIED_TEXT = 512, MAX_DEPTH = 32, N_REMEMBERED_CODES = 251 };

/* A mark is no object's address. The number that it carries lies above these bits. */
enum mark {
    MARK_ABSENT,
    MARK_TUPLE,
    MARK_DICT,
    MARK_FUNCTION,
    MARK_EARLIER,
    MARK_PARTIAL,
    MARK_MODULES,
    MARK_TEXT,
    MARK_INTEGER,
    MARK_FLOAT
};
enum { MARK_BITS = 4 };

enum name {
    NAME,
    QUALNAME,
    MODULE,
    DOC,
    CODE,
    DEFAULTS,
    KWDEFAULTS,
    DICT,
    ANNOTATIONS,
    CLOSURE,
    GLOBALS,
    PACKAGE,
    PATH_OF_FILE,
    CELL_CONTENTS,
    SELF,
    FUNC,
    ARGS,
    KEYWORDS,
    MAIN,
    N_NAMES
};

static PyObject *names[N_NAMES];
static PyObject *function_type;
static PyObject *partial_type;
static PyObject *survey_code;

static struct {
    PyObject *code;
    PyObject *survey; /* This is what survey_code() has returned for the code. */
} remembered[N_REMEMBERED_CODES];

bool fingerprint_add(struct fingerprint *print, const void *bytes, size_t size)
{
    if (size > sizeof print->bytes - print->size) {
        return false;
    }
    memcpy(print->bytes + print->size, bytes, size);
    print->size += size;
    return true;
}

static bool add_mark(struct fingerprint *print, enum mark mark, size_t number)
{
    size_t word = (number << MARK_BITS | mark) << 1 | 1;
    return fingerprint_add(print, &word, sizeof word);
}

static bool add_part(struct fingerprint *print, PyObject *part)
{
    return fingerprint_add(print, &part, sizeof part) &&
           (print->parts == NULL || PyList_Append(print->parts, part) == 0);
}

typedef bool adder(struct fingerprint *print, PyObject *value);

static adder add_value;

/* Adds a new reference, which is NULL if getting it has failed, and drops it. */
static bool add_new(struct fingerprint *print, PyObject *value, adder *add)
{
    bool is_added = value != NULL && add(print, value);
    Py_XDECREF(value);
    return is_added;
}

static bool add_attribute(struct fingerprint *print, PyObject *owner, enum name name, adder *add)
{
    return add_new(print, PyObject_GetAttr(owner, names[name]), add);
}

static bool add_item(struct fingerprint *print, PyObject *dict, PyObject *key, adder *add)
{
    PyObject *item = PyDict_GetItemWithError(dict, key);
    if (item == NULL) {
        return PyErr_Occurred() == NULL && add_mark(print, MARK_ABSENT, 0);
    }
    return add_new(print, Py_NewRef(item), add);
}

static bool add_tuple(struct fingerprint *print, PyObject *tuple, adder *add)
{
    if (!PyTuple_CheckExact(tuple)) {
        return tuple == Py_None && add_part(print, tuple);
    }
    Py_ssize_t count = PyTuple_Size(tuple);
    bool is_added = add_mark(print, MARK_TUPLE, (size_t)count);
    for (Py_ssize_t i = 0; is_added && i < count; i++) {
        is_added = add(print, PyTuple_GetItem(tuple, i));
    }
    return is_added;
}

static bool add_dict(struct fingerprint *print, PyObject *dict, adder *add)
{
    if (!PyDict_CheckExact(dict)) {
        return dict == Py_None && add_part(print, dict);
    }
    bool is_added = add_mark(print, MARK_DICT, (size_t)PyDict_Size(dict));
    PyObject *key;
    PyObject *item;
    for (Py_ssize_t position = 0; is_added && PyDict_Next(dict, &position, &key, &item);) {
        is_added = PyUnicode_CheckExact(key) && add_value(print, key) &&
                   add_new(print, Py_NewRef(item), add);
    }
    return is_added;
}

static bool add_named_values(struct fingerprint *print, PyObject *dict)
{
    return add_dict(print, dict, add_value);
}

static bool add_annotations(struct fingerprint *print, PyObject *dict)
{
    return add_dict(print, dict, add_part);
}

static bool add_cell(struct fingerprint *print, PyObject *cell)
{
    return add_attribute(print, cell, CELL_CONTENTS, add_value);
}

static bool add_closure(struct fingerprint *print, PyObject *cells)
{
    return add_tuple(print, cells, add_cell);
}

/* Returns a new reference to what a dotted name stands for in a module. */
static PyObject *look_up(PyObject *module, PyObject *name)
{
    if (PyUnicode_FindChar(name, '.', 0, PY_SSIZE_T_MAX, 1) < 0) {
        return PyObject_GetAttr(module, name);
    }
    PyObject *path = PyObject_CallMethod(name, "split", "s", ".");
    PyObject *found = path != NULL ? Py_NewRef(module) : NULL;
    for (Py_ssize_t i = 0; found != NULL && i < PyList_Size(path); i++) {
        PyObject *inner = PyObject_GetAttr(found, PyList_GetItem(path, i));
        Py_DECREF(found);
        found = inner;
    }
    Py_XDECREF(path);
    return found;
}

static void clear_ordinary_exception(void)
{
    if (PyErr_Occurred() != NULL && PyErr_ExceptionMatches(PyExc_Exception)) {
        PyErr_Clear();
    }
}

static bool is_pickled_by_name(PyObject *value)
{
    PyObject *home = PyObject_GetAttr(value, names[MODULE]);
    bool has_home = home != NULL && PyUnicode_CheckExact(home) && home != names[MAIN] &&
                    PyUnicode_Compare(home, names[MAIN]) != 0;
    PyObject *name = has_home ? PyObject_GetAttr(value, names[QUALNAME]) : NULL;
    bool may_be_found = name != NULL && PyUnicode_CheckExact(name) &&
                        PyUnicode_FindChar(name, '<', 0, PY_SSIZE_T_MAX, 1) < 0;
    PyObject *module =
        may_be_found ? Py_XNewRef(PyDict_GetItemWithError(PyImport_GetModuleDict(), home)) : NULL;
    PyObject *found = module != NULL ? look_up(module, name) : NULL;
    bool is_found = found == value;
    Py_XDECREF(found);
    Py_XDECREF(module);
    Py_XDECREF(name);
    Py_XDECREF(home);
    clear_ordinary_exception();
    return is_found;
}

/* A function's pickle also names the submodules of its packages that have been imported. */
static bool add_module(struct fingerprint *print, PyObject *module)
{
    PyObject *modules = PyImport_GetModuleDict();
    PyObject *name = PyModule_GetNameObject(module);
    bool is_imported = name != NULL && PyDict_GetItemWithError(modules, name) == module;
    Py_XDECREF(name);
    return is_imported && add_part(print, module) &&
           add_mark(print, MARK_MODULES, (size_t)PyDict_Size(modules));
}

/* Returns a new reference to what survey_code() does. */
static PyObject *survey_of(PyObject *code)
{
    size_t index = (uintptr_t)code % N_REMEMBERED_CODES;
    if (remembered[index].code == code) {
        return Py_NewRef(remembered[index].survey);
    }
    PyObject *survey = CALL(survey_code, code);
    if (survey != NULL) {
        PyObject *old_code = remembered[index].code;
        PyObject *old_survey = remembered[index].survey;
        remembered[index].code = Py_NewRef(code);
        remembered[index].survey = Py_NewRef(survey);
        Py_XDECREF(old_code);
        Py_XDECREF(old_survey);
    }
    return survey;
}

/* A survey is the same object for equal code, so it stands for the code. */
static bool add_code_and_globals(struct fingerprint *print, PyObject *function)
{
    PyObject *code = PyObject_GetAttr(function, names[CODE]);
    PyObject *survey = code != NULL ? survey_of(code) : NULL;
    PyObject *globals = survey != NULL ? PyObject_GetAttr(function, names[GLOBALS]) : NULL;
    bool is_added = globals != NULL && PyDict_CheckExact(globals) && PyList_CheckExact(survey) &&
                    add_part(print, survey) && add_item(print, globals, names[NAME], add_value) &&
                    add_item(print, globals, names[PACKAGE], add_value) &&
                    add_item(print, globals, names[PATH_OF_FILE], add_value);
    for (Py_ssize_t i = 0; is_added && i < PyList_Size(survey); i++) {
        is_added = add_item(print, globals, PyList_GetItem(survey, i), add_value);
    }
    Py_XDECREF(globals);
    Py_XDECREF(survey);
    Py_XDECREF(code);
    return is_added;
}

static bool add_function(struct fingerprint *print, PyObject *function)
{
    for (size_t i = 0; i < print->n_functions; i++) {
        if (print->functions[i] == function) {
            return add_mark(print, MARK_EARLIER, i);
        }
    }
    if (is_pickled_by_name(function)) {
        return add_part(print, function);
    }
    if (PyErr_Occurred() != NULL || print->n_functions == FINGERPRINT_MAX_FUNCTIONS) {
        return false;
    }
    print->functions[print->n_functions++] = function;
    return add_mark(print, MARK_FUNCTION, 0) && add_code_and_globals(print, function) &&
           add_attribute(print, function, CLOSURE, add_closure) &&
           add_attribute(print, function, DEFAULTS, add_value) &&
           add_attribute(print, function, KWDEFAULTS, add_named_values) &&
           add_attribute(print, function, DICT, add_named_values) &&
           add_attribute(print, function, ANNOTATIONS, add_annotations) &&
           add_attribute(print, function, NAME, add_value) &&
           add_attribute(print, function, QUALNAME, add_value) &&
           add_attribute(print, function, MODULE, add_value) &&
           add_attribute(print, function, DOC, add_value);
}

static bool add_partial(struct fingerprint *print, PyObject *partial)
{
    return add_mark(print, MARK_PARTIAL, 0) && add_attribute(print, partial, FUNC, add_value) &&
           add_attribute(print, partial, ARGS, add_value) &&
           add_attribute(print, partial, KEYWORDS, add_named_values) &&
           add_attribute(print, partial, DICT, add_named_values);
}

/* A method that is bound to an object takes that object along. */
static bool is_free_builtin(PyObject *function)
{
    PyObject *self = PyObject_GetAttr(function, names[SELF]);
    bool is_free = self != NULL && (self == Py_None || PyModule_Check(self));
    Py_XDECREF(self);
    return is_free;
}

/* These types are known only by their names, since their libraries are optional. */
static bool is_compiled_function(PyObject *value)
{
    PyObject *kind = PyType_GetName(Py_TYPE(value));
    const char *name = kind != NULL ? PyUnicode_AsUTF8AndSize(kind, NULL) : NULL;
    bool is_compiled =
        name != NULL &&
        (strcmp(name, "ufunc") == 0 || strcmp(name, "_ArrayFunctionDispatcher") == 0 ||
         strcmp(name, "method_descriptor") == 0 ||
         (strcmp(name, "cython_function_or_method") == 0 && is_pickled_by_name(value)));
    Py_XDECREF(kind);
    return is_compiled;
}

static bool is_static(PyTypeObject *type)
{
    return (PyType_GetFlags(type) & Py_TPFLAGS_HEAPTYPE) == 0;
}

static bool is_part(PyObject *value)
{
    if (value == Py_None || PyLong_CheckExact(value) || PyBool_Check(value) ||
        PyComplex_CheckExact(value) || value == Py_Ellipsis) {
        return true;
    }
    if (PyUnicode_CheckExact(value) || PyBytes_CheckExact(value)) {
        return PyObject_Size(value) <= LONGEST_TEXT;
    }
    if (PyCFunction_Check(value)) {
        return is_free_builtin(value);
    }
    if (PyType_Check(value)) {
        return is_static((PyTypeObject *)value) || is_pickled_by_name(value);
    }
    return is_compiled_function(value);
}

/* Small values go by their content, so that a function is known again after it has been unpickled,
 * and a closure for each of several equal numbers. */
static bool add_leaf(struct fingerprint *print, PyObject *value)
{
    if (PyUnicode_CheckExact(value) && PyUnicode_GetLength(value) <= LONGEST_COPIED_TEXT) {
        Py_ssize_t size;
        const char *text = PyUnicode_AsUTF8AndSize(value, &size);
        return text != NULL && add_mark(print, MARK_TEXT, (size_t)size) &&
               fingerprint_add(print, text, (size_t)size);
    }
    if (PyFloat_CheckExact(value)) {
        double number = PyFloat_AsDouble(value);
        return add_mark(print, MARK_FLOAT, 0) && fingerprint_add(print, &number, sizeof number);
    }
    int overflow = 1;
    long long number =
        PyLong_CheckExact(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : 0;
    if (overflow == 0) {
        return add_mark(print, MARK_INTEGER, 0) && fingerprint_add(print, &number, sizeof number);
    }
    return is_part(value) && add_part(print, value);
}

static bool add_value(struct fingerprint *print, PyObject *value)
{
    PyObject *type = (PyObject *)Py_TYPE(value);
    bool is_added = ++print->depth <= MAX_DEPTH;
    if (type == function_type) {
        is_added = is_added && add_function(print, value);
    } else if (type == partial_type) {
        is_added = is_added && add_partial(print, value);
    } else if (PyTuple_CheckExact(value)) {
        is_added = is_added && add_tuple(print, value, add_value);
    } else if (PyModule_CheckExact(value)) {
        is_added = add_module(print, value);
    } else {
        is_added = add_leaf(print, value);
    }
    print->depth--;
    return is_added;
}

bool fingerprint_take(struct fingerprint *print, PyObject *function, PyObject *parts)
{
    print->parts = parts;
    print->n_functions = print->size = print->depth = 0;
    bool is_taken = survey_code != NULL && add_value(print, function);
    if (!is_taken) {
        clear_ordinary_exception();
    }
    return is_taken;
}

static PyObject *set_code_surveyor(PyObject *Py_UNUSED(module), PyObject *function)
{
    Py_XDECREF(survey_code);
    survey_code = Py_NewRef(function);
    return Py_NewRef(Py_None);
}

int fingerprint_register(PyObject *module)
{
    static const char *const texts[N_NAMES] = {[NAME] = "__name__",
                                               [QUALNAME] = "__qualname__",
                                               [MODULE] = "__module__",
                                               [DOC] = "__doc__",
                                               [CODE] = "__code__",
                                               [DEFAULTS] = "__defaults__",
                                               [KWDEFAULTS] = "__kwdefaults__",
                                               [DICT] = "__dict__",
                                               [ANNOTATIONS] = "__annotations__",
                                               [CLOSURE] = "__closure__",
                                               [GLOBALS] = "__globals__",
                                               [PACKAGE] = "__package__",
                                               [PATH_OF_FILE] = "__file__",
                                               [CELL_CONTENTS] = "cell_contents",
                                               [SELF] = "__self__",
                                               [FUNC] = "func",
                                               [ARGS] = "args",
                                               [KEYWORDS] = "keywords",
                                               [MAIN] = "__main__"};
    static PyMethodDef functions[] = {{"set_code_surveyor", set_code_surveyor, METH_O}, {NULL}};
    for (size_t i = 0; i < N_NAMES; i++) {
        if ((names[i] = PyUnicode_InternFromString(texts[i])) == NULL) {
            return -1;
        }
    }
    function_type = binding_import("types", "FunctionType");
    partial_type = function_type != NULL ? binding_import("functools", "partial") : NULL;
    return partial_type != NULL ? PyModule_AddFunctions(module, functions) : -1;
}
