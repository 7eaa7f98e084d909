/* The extension module of a Python worker. */
#include "python/extension/worker/kernels/kernels_module.h"
#include "python/extension/worker/memory/memory_module.h"
#include "python/extension/worker/reference_walk.h"
#include "python/extension/worker/running/serving.h"

PyMODINIT_FUNC PyInit_cudacluster_worker(void);

PyMODINIT_FUNC PyInit_cudacluster_worker(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "cudacluster_worker",
                                     .m_size = -1};
    static int (*const parts[])(PyObject *) = {memory_module_add, kernels_module_add,
                                               serving_register, reference_walk_register, NULL};
    return binding_create_module(&definition, parts);
}
