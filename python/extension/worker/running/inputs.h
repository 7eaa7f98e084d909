/* Gives a task its inputs. Plain values and arrays are made here, and the rest by
 * _worker/inputs.py.
 *
 * An array may share an input's memory, and outlive its task in a global or a cache. So the memory
 * has an owner that such arrays refer to. It stays on loan for as long as that lives. */
#pragma once

#include "python/extension/worker/running/task.h"

/* A smaller part of an input is copied, which costs little and lets the input go. */
#define SMALLEST_VIEW (16 << 10)

int inputs_register(PyObject *module);

/* `layout` is None, or describes the output of a native function. */
PyObject *inputs_read(struct task *task, size_t index, PyObject *layout);

PyObject *inputs_owner(struct task *task, size_t index);

bool inputs_are_shared(const struct task *task);

/* Notes that `data`, which `holder` keeps alive, is the task's copy of a whole input. */
int inputs_note_copy(struct task *task, size_t index, const void *data, PyObject *holder);

/* Returns the index of the input in whose memory these bytes lie, or `n_inputs`. */
size_t inputs_find(const struct task *task, const void *data, size_t size);

/* Makes the output that is being stored a view, if the bytes are a part of an input, or an
 * unchanged part of a copy of one. Returns 1 if it has. */
int inputs_view(struct task *task, const void *data, size_t size);

void inputs_forget_values(struct task *task);
void inputs_forget_copies(struct task *task);

/* Takes the inputs whose memory is still shared on loan, and frees all else. It sets no exception,
 * and leaves a failure's message in the call. */
cc_status inputs_end(struct task *task);
