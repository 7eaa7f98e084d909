/* A program in the form in which a worker keeps and runs it. In Python it is a `Steps`.
 * _serialization/programs.py says what a program is. */
#pragma once

#include "python/extension/worker/running/helpers.h"

struct step {
    size_t
        first; /* The function's register is at this index in `operands`. Its arguments follow. */
    size_t n_positional;
    size_t n_keywords;
    PyObject *names; /* The program owns this tuple. */
};

struct steps {
    PyObject base;
    PyObject *program;
    PyObject *constants; /* The program owns this and `layouts`. */
    PyObject *layouts;
    PyObject *renew; /* This is None, or takes a Call and returns that task's constants. */
    PyObject *guards;
    PyObject *lowered; /* This is None, or a hooks.Lowered. */
    size_t n_constants;
    size_t n_inputs;
    size_t n_parameters;
    size_t n_steps;
    size_t n_outputs;
    bool spreads;
    struct step *steps;
    size_t *operands;
    size_t *outputs;
    size_t *last_uses; /* Each register is dropped after this step. */
};

int steps_register(PyObject *module);

/* Returns the object as steps, or raises TypeError. */
struct steps *steps_cast(PyObject *object);

static inline size_t steps_count_registers(const struct steps *steps)
{
    return steps->n_constants + steps->n_inputs + steps->n_parameters + steps->n_steps;
}

/* Whether unpickling the program would still give the same functions and modules. */
bool steps_are_current(const struct steps *steps);

/* Runs the steps from `*next` on. A step that fails leaves all as it was, and can be run again. */
int steps_run(const struct steps *steps, PyObject **registers, size_t *next);
