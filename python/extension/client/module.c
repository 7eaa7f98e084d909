/* The extension module of a Python client. */
#include <Python.h>

PyMODINIT_FUNC PyInit_cudacluster_client(void);

PyMODINIT_FUNC PyInit_cudacluster_client(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "cudacluster_client",
                                     .m_size = -1};
    return PyModule_Create(&definition);
}
