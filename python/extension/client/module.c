/* The extension module of a Python client. */
#include "python/extension/client/batch.h"
#include "python/extension/client/calls.h"
#include "python/extension/client/connection.h"
#include "python/extension/client/fingerprint.h"
#include "python/extension/client/future.h"
#include "python/extension/client/gather.h"
#include "python/extension/client/graph/nodes.h"

PyMODINIT_FUNC PyInit_cudacluster_client(void);

PyMODINIT_FUNC PyInit_cudacluster_client(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "cudacluster_client",
                                     .m_size = -1};
    static int (*const parts[])(PyObject *) = {
        connection_register,  future_register, batch_register,  nodes_register,
        fingerprint_register, calls_register,  gather_register, NULL};
    return binding_create_module(&definition, parts);
}
