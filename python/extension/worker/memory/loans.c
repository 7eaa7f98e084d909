/* A Loan frees its block when it goes. */
#include "python/extension/worker/memory/loans.h"

#include "python/extension/worker/memory/allocator.h"
#include "python/extension/worker/memory/cuda_calls.h"

struct loan {
    PyObject base;
    void *data;
};

static PyTypeObject *loan_type;

static void destroy(PyObject *self)
{
    allocator_free(((struct loan *)self)->data);
    binding_free(self);
}

static PyObject *get_address(PyObject *self, void *closure)
{
    (void)closure;
    return PyLong_FromVoidPtr(((struct loan *)self)->data);
}

int loans_add_type(PyObject *module)
{
    static PyGetSetDef properties[] = {{.name = "address", .get = get_address}, {0}};
    static PyType_Slot slots[] = {
        {Py_tp_dealloc, __extension__(void *) destroy}, {Py_tp_getset, properties}, {0}};
    static PyType_Spec spec = {.name = "cudacluster_worker.Loan",
                               .basicsize = sizeof(struct loan),
                               .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                               .slots = slots};
    loan_type = binding_add_type(module, &spec);
    return loan_type != NULL ? 0 : -1;
}

static PyObject *borrow(size_t size, struct reuse_scope scope)
{
    void *data = NULL;
    cc_status status = allocator_allocate(size != 0 ? size : 1, scope, &data);
    if (status != CC_OK) {
        PyErr_SetString(status == CC_ERROR_MEMORY ? PyExc_MemoryError : PyExc_RuntimeError,
                        allocator_error());
        return NULL;
    }
    struct loan *loan = PyObject_New(struct loan, loan_type);
    if (loan == NULL) {
        allocator_free(data);
        return NULL;
    }
    loan->data = data;
    return &loan->base;
}

PyObject *loans_borrow(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t n_args)
{
    size_t size = 0;
    void *stream = NULL;
    if (binding_expect_arguments("borrow", n_args, 2) != 0 || !binding_to_size(args[0], &size) ||
        (args[1] != Py_None && !binding_to_pointer(args[1], &stream))) {
        return NULL;
    }
    return borrow(size, args[1] != Py_None ? allocator_scope_of(stream)
                                           : (struct reuse_scope){ANY_STREAM});
}

enum cupy_part { CURRENT_STREAM, CURRENT_GPU, UNOWNED_MEMORY, MEMORY_POINTER, OWN_POOL, N_PARTS };

/* Takes the reference to a number, which may be NULL. */
static bool read_pointer(PyObject *number, void **answer)
{
    bool is_read = number != NULL && binding_to_pointer(number, answer);
    Py_XDECREF(number);
    return is_read;
}

static bool ask_for_place(PyObject *parts, void **stream, void **gpu)
{
    static PyObject *name;
    name = name != NULL ? name : PyUnicode_InternFromString("ptr");
    PyObject *current =
        name != NULL ? PyObject_CallNoArgs(PyTuple_GetItem(parts, CURRENT_STREAM)) : NULL;
    bool has_stream = current != NULL && read_pointer(PyObject_GetAttr(current, name), stream);
    Py_XDECREF(current);
    return has_stream &&
           read_pointer(PyObject_CallNoArgs(PyTuple_GetItem(parts, CURRENT_GPU)), gpu);
}

static PyObject *wrap_for_cupy(PyObject *parts, PyObject *loan, PyObject *size)
{
    PyObject *address = get_address(loan, NULL);
    PyObject *zero = address != NULL ? PyLong_FromLong(0) : NULL;
    PyObject *memory = zero != NULL
                           ? CALL(PyTuple_GetItem(parts, UNOWNED_MEMORY), address, size, loan, zero)
                           : NULL;
    PyObject *pointer =
        memory != NULL ? CALL(PyTuple_GetItem(parts, MEMORY_POINTER), memory, zero) : NULL;
    Py_XDECREF(memory);
    Py_XDECREF(zero);
    Py_XDECREF(address);
    return pointer;
}

/* Another GPU keeps CuPy's own pool. So does a capture that has no arena, since nothing says how
 * long its graph will use the memory that has been freed. */
static PyObject *allocate_for_cupy(PyObject *parts, PyObject *size_object)
{
    PyObject *index = PyNumber_Index(size_object);
    size_t size = index != NULL ? PyLong_AsSize_t(index) : SIZE_MAX;
    Py_XDECREF(index);
    void *stream = NULL;
    void *gpu = NULL;
    if ((size == SIZE_MAX && PyErr_Occurred()) || !ask_for_place(parts, &stream, &gpu)) {
        return NULL;
    }
    bool may_borrow = size != 0 && gpu == NULL;
    struct reuse_scope scope = allocator_scope_of(may_borrow ? stream : NULL);
    if (!may_borrow || scope.stream == CAPTURED_STREAM) {
        return CALL(PyTuple_GetItem(parts, OWN_POOL), size_object);
    }
    PyObject *loan = borrow(size, scope);
    PyObject *pointer = loan != NULL ? wrap_for_cupy(parts, loan, size_object) : NULL;
    Py_XDECREF(loan);
    return pointer;
}

PyObject *loans_make_cupy_allocator(PyObject *Py_UNUSED(module), PyObject *parts)
{
    static PyMethodDef definition = {"allocate_from_worker", allocate_for_cupy, METH_O};
    if (PyTuple_Size(parts) != N_PARTS) {
        return PyErr_Format(PyExc_TypeError, "it takes %d arguments", N_PARTS);
    }
    return PyCFunction_New(&definition, parts);
}
