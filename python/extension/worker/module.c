/* The extension module of a Python worker. */
#include <Python.h>

#include "python/extension/worker/kernels/kernels_module.h"
#include "python/extension/worker/memory/memory_module.h"

PyMODINIT_FUNC PyInit_cudacluster_worker(void);

PyMODINIT_FUNC PyInit_cudacluster_worker(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "cudacluster_worker",
                                     .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module != NULL && (memory_module_add(module) != 0 || kernels_module_add(module) != 0)) {
        Py_CLEAR(module);
    }
    return module;
}
