/* The functions by which Python makes and launches plans of fused kernels. */
#include "python/extension/worker/kernels/kernels_module.h"

#include "python/extension/worker/kernels/launch_plan.h"
#include "python/extension/worker/kernels/lowered_task.h"

static PyObject *make_plan(PyObject *Py_UNUSED(module), PyObject *description)
{
    return launch_plan_create(description);
}

static PyObject *launch(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule;
    unsigned long long stream;
    PyObject *addresses;
    if (!PyArg_ParseTuple(arguments, "OKO!", &capsule, &stream, &PyList_Type, &addresses)) {
        return NULL;
    }
    const struct launch_plan *plan = launch_plan_of(capsule);
    if (plan == NULL) {
        return NULL;
    }
    size_t count = launch_plan_count_buffers(plan);
    if ((size_t)PyList_Size(addresses) != count) {
        return PyErr_Format(PyExc_ValueError, "the plan has %zu buffers", count);
    }
    void **buffers = PyMem_Malloc(count * sizeof *buffers);
    if (buffers == NULL) {
        return PyErr_NoMemory();
    }
    for (size_t i = 0; i < count; i++) {
        buffers[i] = PyLong_AsVoidPtr(PyList_GetItem(addresses, (Py_ssize_t)i));
    }
    PyObject *answer = NULL;
    if (!PyErr_Occurred()) {
        int result;
        WITHOUT_GIL(result = launch_plan_run(plan, (void *)(uintptr_t)stream, buffers));
        answer = result == 0 ? Py_NewRef(Py_None) : launch_plan_raise(result);
    }
    PyMem_Free((void *)buffers);
    return answer;
}

static PyObject *run_task(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    if (count != 4 || !PyDict_Check(arguments[0])) {
        return PyErr_Format(PyExc_TypeError, "run_task() takes a dict and 3 more arguments");
    }
    struct task_plans plans = {arguments[0], arguments[1]};
    cc_call *call = PyLong_AsVoidPtr(arguments[2]);
    if (call == NULL) {
        return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "there is no call");
    }
    return lowered_task_run(&plans, call, arguments[3]);
}

static PyObject *count_launches(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments))
{
    return PyLong_FromUnsignedLongLong(launch_plan_count_launches());
}

int kernels_module_add(PyObject *parent)
{
    static PyMethodDef methods[] = {
        {"make_plan", make_plan, METH_VARARGS, NULL},
        {"launch", launch, METH_VARARGS, NULL},
        {"run_task", METHOD(run_task), METH_FASTCALL, NULL},
        {"count_launches", count_launches, METH_NOARGS, NULL},
        {0},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "cudacluster_worker.kernels",
                                     .m_size = -1, .m_methods = methods};
    PyObject *module = PyModule_Create(&definition);
    int result = PyModule_AddObjectRef(parent, "kernels", module);
    Py_XDECREF(module);
    return result;
}
