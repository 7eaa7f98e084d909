/* What running a task needs of Python: the functions for all that is not simple, and names. */
#pragma once

#include "python/extension/common/binding.h"

/* `Helpers` in _worker/execution.py has these attributes, and says what each is. */
#define HELPERS(X) \
    X(call_type) \
    X(run) \
    X(report) \
    X(set_up) \
    X(tear_down) \
    X(serialize) \
    X(destroy) \
    X(programs) \
    X(load_program) \
    X(read_input) \
    X(read_stored) \
    X(store) \
    X(read_container) \
    X(describe_container) \
    X(resolve) \
    X(prepare) \
    X(clear_frames) \
    X(stream_checks) \
    X(reset_streams) \
    X(loads) \
    X(plain_loads) \
    X(plain_dumps) \
    X(coroutine_type) \
    X(inspection_type) \
    X(hooks) \
    X(threads) \
    X(current) \
    X(secession) \
    X(pickling) \
    X(capturing) \
    X(await_beginnings) \
    X(await_captures) \
    X(wake_captures)

#define NAMES(X) \
    X(MemoryPointer) \
    X(UnownedMemory) \
    X(address) \
    X(bool_) \
    X(call) \
    X(copy) \
    X(cuda) \
    X(cupy) \
    X(data) \
    X(dtype) \
    X(enter) \
    X(is_seceded) \
    X(leave) \
    X(ndarray) \
    X(number) \
    X(numpy) \
    X(observer) \
    X(preparations) \
    X(ptr) \
    X(reports_tasks) \
    X(shape) \
    X(strides)

#define OBJECT_MEMBER(name) PyObject *name;
struct helpers {
    HELPERS(OBJECT_MEMBER)
};

struct names {
    NAMES(OBJECT_MEMBER)
};
#undef OBJECT_MEMBER

/* Both are filled once, before the worker starts. */
extern struct helpers helpers;
extern struct names names;

int helpers_load(PyObject *source);

/* Returns an attribute of a module that has been imported. Otherwise it returns NULL, and sets no
 * exception. */
PyObject *helpers_find_loaded(PyObject *module, PyObject *name);

/* Returns a borrowed reference to a variable of _worker/hooks.py, or NULL if that is not set. */
PyObject *helpers_find_hook(PyObject *name);

/* The first returns the exception that is set, and clears it. The second takes it back. */
PyObject *helpers_take_exception(void);
void helpers_restore_exception(PyObject *error);

/* Takes the result of a call, which may be NULL. A coroutine is run, and its result is returned. */
PyObject *helpers_resolve(PyObject *result);
