/* The extension module of a Python worker. */
#include <Python.h>

PyMODINIT_FUNC PyInit_cudacluster_worker(void);

PyMODINIT_FUNC PyInit_cudacluster_worker(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "cudacluster_worker",
                                     .m_size = -1};
    return PyModule_Create(&definition);
}
