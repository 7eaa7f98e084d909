/* Keeps a thread's state between tasks, and tells Python's thread-local objects of each task. */
#include "python/extension/worker/running/threads.h"

#include "python/extension/worker/running/inputs.h"

#include <cudacluster/worker.h>

struct thread {
    bool is_kept;
    struct task *task;
    PyObject *ident; /* This is the thread's key in `helpers.threads`. */
    /* These are this thread's attributes of `helpers.current` and `helpers.secession`. */
    PyObject *current;
    PyObject *secession;
};

static _Thread_local struct thread thread;

/* As on Python's own threads, this comes before the destructors of thread-local data. PyTorch has
 * some that would otherwise free Python's objects without the GIL. */
static void drop_state(void)
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (thread.ident != NULL && PyDict_DelItem(helpers.threads, thread.ident) != 0) {
        PyErr_Clear();
    }
    Py_CLEAR(thread.ident);
    Py_CLEAR(thread.current);
    Py_CLEAR(thread.secession);
    PyGILState_Release(PyGILState_LOCKED); /* This ends the first hold of thread_enter(). */
    PyGILState_Release(state);
}

PyGILState_STATE thread_enter(void)
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (!thread.is_kept) {
        thread.is_kept = true;
        PyGILState_Ensure();
        cc_worker_on_thread_end(drop_state);
    }
    return state;
}

/* Unpickling calls this for each future. */
static PyObject *read_input(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    Py_ssize_t index = 0;
    PyObject *layout = NULL;
    if (!PyArg_ParseTuple(arguments, "nO", &index, &layout)) {
        return NULL;
    }
    if (thread.task == NULL) {
        PyErr_SetString(PyExc_RuntimeError, "only a task has inputs");
        return NULL;
    }
    return inputs_read(thread.task, (size_t)index, layout);
}

static int prepare(void)
{
    static PyMethodDef definition = {"read_input", read_input, METH_VARARGS, NULL};
    PyObject *reader = PyCFunction_New(&definition, NULL);
    int status =
        reader != NULL ? PyObject_SetAttrString(helpers.pickling, "read_input", reader) : -1;
    Py_XDECREF(reader);
    if (status == 0 && thread.current == NULL) {
        thread.current = PyObject_GetAttrString(helpers.current, "__dict__");
    }
    if (status == 0 && thread.current != NULL && thread.ident == NULL) {
        thread.ident = PyLong_FromUnsignedLong(PyThread_get_thread_ident());
    }
    if (status == 0 && thread.ident != NULL &&
        PyDict_SetItem(helpers.threads, thread.ident, thread.current) == 0) {
        thread.secession = PyObject_GetAttrString(helpers.secession, "__dict__");
    }
    return thread.secession != NULL ? 0 : -1;
}

int thread_set_task(struct task *task)
{
    if (thread.secession == NULL && prepare() != 0) {
        return -1;
    }
    thread.task = task;
    return PyDict_SetItem(thread.current, names.call, (PyObject *)task) != 0 ||
                   PyDict_SetItem(thread.secession, names.address, task->address) != 0 ||
                   PyDict_SetItem(thread.secession, names.is_seceded, Py_False) != 0
               ? -1
               : 0;
}

void thread_clear_task(void)
{
    if (thread.task != NULL && (PyDict_SetItem(thread.current, names.call, Py_None) != 0 ||
                                PyDict_SetItem(thread.secession, names.address, Py_None) != 0)) {
        PyErr_Clear();
    }
    thread.task = NULL;
}
