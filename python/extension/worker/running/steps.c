/* Checks a program once, and then runs it without looking at its tuples. */
#include "python/extension/worker/running/steps.h"

#define NEVER SIZE_MAX

static PyTypeObject *steps_type;

static size_t length_of(PyObject *tuple)
{
    return (size_t)PyTuple_Size(tuple);
}

static PyObject *item_of(PyObject *tuple, size_t index)
{
    return PyTuple_GetItem(tuple, (Py_ssize_t)index);
}

static int refuse(const char *reason)
{
    PyErr_Format(PyExc_ValueError, "the program is malformed: %s", reason);
    return -1;
}

static int read_register(PyObject *number, size_t n_filled, size_t *index)
{
    *index = PyLong_AsSize_t(number);
    return *index < n_filled ? 0 : refuse("it reads a register that has no value yet");
}

static int read_step(struct steps *self, size_t index, PyObject *fields, size_t *n_operands)
{
    struct step *step = &self->steps[index];
    size_t own = steps_count_registers(self) - self->n_steps + index;
    PyObject *function = NULL;
    PyObject *arguments = NULL;
    if (!PyArg_ParseTuple(fields, "OO!O!", &function, &PyTuple_Type, &arguments, &PyTuple_Type,
                          &step->names)) {
        return -1;
    }
    size_t n_arguments = length_of(arguments);
    step->first = *n_operands;
    step->n_keywords = length_of(step->names);
    if (step->n_keywords > n_arguments) {
        return refuse("a step has more keywords than arguments");
    }
    step->n_positional = n_arguments - step->n_keywords;
    self->last_uses[own] = index;
    for (size_t i = 0; i <= n_arguments; i++) {
        size_t *operand = &self->operands[(*n_operands)++];
        if (read_register(i == 0 ? function : item_of(arguments, i - 1), own, operand) != 0) {
            return -1;
        }
        self->last_uses[*operand] = index;
    }
    return 0;
}

static int allocate(struct steps *self, PyObject *steps)
{
    size_t n_operands = 0;
    for (size_t i = 0; i < self->n_steps; i++) {
        PyObject *arguments = PyTuple_GetItem(item_of(steps, i), 1);
        if (arguments == NULL || !PyTuple_Check(arguments)) {
            return refuse("a step has no tuple of arguments");
        }
        n_operands += 1 + length_of(arguments);
    }
    self->steps = binding_allocate(self->n_steps, sizeof *self->steps);
    self->operands = binding_allocate(n_operands, sizeof *self->operands);
    self->outputs = binding_allocate(self->n_outputs, sizeof *self->outputs);
    self->last_uses = binding_allocate(steps_count_registers(self), sizeof *self->last_uses);
    return PyErr_Occurred() == NULL ? 0 : -1;
}

static int read_program(struct steps *self)
{
    PyObject *steps = NULL;
    PyObject *outputs = NULL;
    int n_inputs = 0;
    int n_parameters = 0;
    int spreads = 0;
    if (!PyArg_ParseTuple(self->program, "O!iiO!O!pO!", &PyTuple_Type, &self->constants, &n_inputs,
                          &n_parameters, &PyTuple_Type, &steps, &PyTuple_Type, &outputs, &spreads,
                          &PyTuple_Type, &self->layouts)) {
        return -1;
    }
    self->n_constants = length_of(self->constants);
    self->n_inputs = (size_t)n_inputs;
    self->n_parameters = (size_t)n_parameters;
    self->n_steps = length_of(steps);
    self->n_outputs = length_of(outputs);
    self->spreads = spreads != 0;
    size_t n_layouts = length_of(self->layouts);
    if (n_inputs < 0 || n_parameters < 0 || (self->spreads && self->n_outputs != 1) ||
        (n_layouts != 0 && n_layouts != self->n_inputs)) {
        return refuse("its counts disagree");
    }
    int status = allocate(self, steps);
    size_t n_operands = 0;
    for (size_t i = 0; status == 0 && i < self->n_steps; i++) {
        status = read_step(self, i, item_of(steps, i), &n_operands);
    }
    for (size_t i = 0; status == 0 && i < self->n_outputs; i++) {
        status = read_register(item_of(outputs, i), steps_count_registers(self), &self->outputs[i]);
        if (status == 0) {
            self->last_uses[self->outputs[i]] = NEVER;
        }
    }
    return status;
}

/* A guard is a dict, a key and the value that it must have, or a dict and its size. */
static int check_guards(PyObject *guards)
{
    for (size_t i = 0; i < length_of(guards); i++) {
        PyObject *parts[3];
        Py_ssize_t size = 0;
        PyObject *guard = item_of(guards, i);
        bool is_valid =
            PyTuple_Size(guard) == 2
                ? PyArg_ParseTuple(guard, "O!n", &PyDict_Type, &parts[0], &size)
                : PyArg_ParseTuple(guard, "O!UO", &PyDict_Type, &parts[0], &parts[1], &parts[2]);
        if (!is_valid) {
            return -1;
        }
    }
    return 0;
}

bool steps_are_current(const struct steps *steps)
{
    for (size_t i = 0, count = length_of(steps->guards); i < count; i++) {
        PyObject *guard = item_of(steps->guards, i);
        PyObject *dict = item_of(guard, 0);
        bool holds = length_of(guard) == 2
                         ? PyDict_Size(dict) == PyLong_AsSsize_t(item_of(guard, 1))
                         : PyDict_GetItem(dict, item_of(guard, 1)) == item_of(guard, 2);
        if (!holds) {
            return false;
        }
    }
    return true;
}

static PyObject *steps_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    static char *parameters[] = {"program", "renew", "guards", "lowered", NULL};
    PyObject *given[4];
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!OO!O", parameters, &PyTuple_Type,
                                     &given[0], &given[1], &PyTuple_Type, &given[2], &given[3])) {
        return NULL;
    }
    struct steps *self = (struct steps *)PyType_GenericAlloc(type, 0);
    if (self == NULL) {
        return NULL;
    }
    self->program = Py_NewRef(given[0]);
    self->renew = Py_NewRef(given[1]);
    self->guards = Py_NewRef(given[2]);
    self->lowered = Py_NewRef(given[3]);
    if (read_program(self) != 0 || check_guards(self->guards) != 0) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static void steps_dealloc(PyObject *object)
{
    struct steps *self = (struct steps *)object;
    Py_DECREF(self->program);
    Py_DECREF(self->renew);
    Py_DECREF(self->guards);
    Py_DECREF(self->lowered);
    PyMem_Free(self->steps);
    PyMem_Free(self->operands);
    PyMem_Free(self->outputs);
    PyMem_Free(self->last_uses);
    binding_free(object);
}

int steps_register(PyObject *module)
{
    static PyType_Slot slots[] = {
        {Py_tp_new, steps_new}, {Py_tp_dealloc, steps_dealloc}, {0, NULL}};
    static PyType_Spec spec = {.name = "cudacluster.Steps",
                               .basicsize = sizeof(struct steps),
                               .flags = Py_TPFLAGS_DEFAULT,
                               .slots = slots};
    steps_type = binding_add_type(module, &spec);
    return steps_type != NULL ? 0 : -1;
}

struct steps *steps_cast(PyObject *object)
{
    if (Py_TYPE(object) != steps_type) {
        PyErr_SetString(PyExc_TypeError, "a Steps is needed");
        return NULL;
    }
    return (struct steps *)object;
}

static PyObject *keywords_of(const struct step *step, const size_t *operands, PyObject **registers)
{
    PyObject *keywords = PyDict_New();
    for (size_t i = 0; keywords != NULL && i < step->n_keywords; i++) {
        if (PyDict_SetItem(keywords, item_of(step->names, i), registers[operands[i]]) != 0) {
            Py_CLEAR(keywords);
        }
    }
    return keywords;
}

static PyObject *call_step(const struct step *step, const size_t *operands, PyObject **registers)
{
    PyObject *arguments = PyTuple_New((Py_ssize_t)step->n_positional);
    if (arguments == NULL) {
        return NULL;
    }
    for (size_t i = 0; i < step->n_positional; i++) {
        PyTuple_SetItem(arguments, (Py_ssize_t)i, Py_NewRef(registers[operands[1 + i]]));
    }
    bool has_keywords = step->n_keywords != 0;
    PyObject *keywords =
        has_keywords ? keywords_of(step, operands + 1 + step->n_positional, registers) : NULL;
    PyObject *result = keywords != NULL || !has_keywords
                           ? PyObject_Call(registers[operands[0]], arguments, keywords)
                           : NULL;
    Py_DECREF(arguments);
    Py_XDECREF(keywords);
    return helpers_resolve(result);
}

int steps_run(const struct steps *steps, PyObject **registers, size_t *next)
{
    size_t first_result = steps_count_registers(steps) - steps->n_steps;
    for (; *next < steps->n_steps; ++*next) {
        const struct step *step = &steps->steps[*next];
        const size_t *operands = &steps->operands[step->first];
        size_t own = first_result + *next;
        registers[own] = call_step(step, operands, registers);
        if (registers[own] == NULL) {
            return -1;
        }
        for (size_t i = 0; i <= step->n_positional + step->n_keywords; i++) {
            if (steps->last_uses[operands[i]] == *next) {
                Py_CLEAR(registers[operands[i]]);
            }
        }
        if (steps->last_uses[own] == *next) {
            Py_CLEAR(registers[own]);
        }
    }
    return 0;
}
