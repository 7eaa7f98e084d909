/* The *form* of a value is a few bytes that differ if the values do.
 *
 * For small builtin values it is a run of pickle's opcodes, so it also serves as a task's parameter
 * or key. Any other object, alone or inside such a value, has a digest that Python makes. */
#pragma once

#include "python/extension/client/graph/model.h"

enum {
    FORM_OPAQUE = 1 << 0,  /* It has a digest, and so is no pickle. */
    FORM_SLICE = 1 << 1,   /* It needs forms_begin_pickle() to have stored the type of slices. */
    FORM_MUTABLE = 1 << 2, /* It has a list or a dict. */
    /* It has several of those. They may be one object, which its pickle would not show. */
    FORM_MUTABLES = 1 << 3,
};

/* Returns the traits of two forms that follow each other. */
unsigned forms_combine(unsigned first, unsigned second);

/* Whether forms with these traits load as copies of their values. */
bool forms_are_pickles(unsigned traits);

/* Gives the value its form and traits, unless it has them. `describe` is a Python function that
 * returns the digest of an object. */
int forms_make(struct graph *graph, uint32_t value, PyObject *describe);

/* Appends the form that a value has been given. */
int forms_append(struct bytes *out, const struct graph *graph, uint32_t value);

/* Appends the form of a key, in which NumPy's integers count as Python's. Returns its traits. */
int forms_append_key(struct bytes *out, PyObject *key, PyObject *describe);

/* Appends the start of a pickle, which forms with these traits may follow. */
int forms_begin_pickle(struct bytes *out, unsigned traits);
