/* Reads and makes arrays through their libraries' public attributes and constructors. */
#include "python/extension/worker/running/arrays.h"

enum { N_DTYPES = 32, DTYPE_TEXT_SIZE = sizeof((struct array_layout){0}.dtype) };

struct dtype {
    PyObject *object;
    char text[DTYPE_TEXT_SIZE];
    size_t item_size; /* This is zero if the elements are more than their bytes. */
};

/* A new entry replaces the oldest. */
struct dtype_cache {
    struct dtype entries[N_DTYPES];
    size_t next;
};

static struct dtype_cache described_dtypes;
static struct dtype_cache made_dtypes;

static void remember(struct dtype_cache *cache, const struct dtype *dtype)
{
    struct dtype *entry = &cache->entries[cache->next++ % N_DTYPES];
    PyObject *old = entry->object;
    *entry = *dtype;
    Py_INCREF(entry->object);
    Py_XDECREF(old);
}

/* This is the `isbuiltin` of another library's dtype, whose text NumPy cannot read back. */
enum { USER_DEFINED = 2 };

static int read_dtype(struct dtype *dtype)
{
    PyObject *text = PyObject_GetAttrString(dtype->object, "str");
    PyObject *size = text != NULL ? PyObject_GetAttrString(dtype->object, "itemsize") : NULL;
    PyObject *metadata = size != NULL ? PyObject_GetAttrString(dtype->object, "metadata") : NULL;
    PyObject *fields = metadata != NULL ? PyObject_GetAttrString(dtype->object, "fields") : NULL;
    PyObject *origin = fields != NULL ? PyObject_GetAttrString(dtype->object, "isbuiltin") : NULL;
    Py_ssize_t length = 0;
    bool is_bare = origin != NULL && metadata == Py_None && fields == Py_None &&
                   PyLong_AsLong(origin) != USER_DEFINED;
    const char *letters = is_bare ? PyUnicode_AsUTF8AndSize(text, &length) : NULL;
    if (letters != NULL && length >= 3 && length < DTYPE_TEXT_SIZE &&
        strchr("<>|", letters[0]) != NULL && strchr("biufcmM", letters[1]) != NULL) {
        memcpy(dtype->text, letters, (size_t)length);
        dtype->item_size = PyLong_AsSize_t(size);
    }
    Py_XDECREF(text);
    Py_XDECREF(size);
    Py_XDECREF(metadata);
    Py_XDECREF(fields);
    Py_XDECREF(origin);
    return PyErr_Occurred() != NULL ? -1 : 0;
}

/* Leaves `dtype->object` without a reference of its own. */
static int describe_dtype(PyObject *array, struct dtype *dtype)
{
    PyObject *object = PyObject_GetAttr(array, names.dtype);
    if (object == NULL) {
        return -1;
    }
    size_t i = 0;
    while (i < N_DTYPES && described_dtypes.entries[i].object != object) {
        i++;
    }
    *dtype = i < N_DTYPES ? described_dtypes.entries[i] : (struct dtype){.object = object};
    int status = i < N_DTYPES ? 0 : read_dtype(dtype);
    if (i == N_DTYPES && status == 0) {
        remember(&described_dtypes, dtype);
    }
    Py_DECREF(object);
    return status;
}

static PyObject *dtype_of(const struct array_layout *layout)
{
    for (size_t i = 0; i < N_DTYPES && made_dtypes.entries[i].object != NULL; i++) {
        if (memcmp(made_dtypes.entries[i].text, layout->dtype, DTYPE_TEXT_SIZE) == 0) {
            return Py_NewRef(made_dtypes.entries[i].object);
        }
    }
    PyObject *numpy = PyImport_Import(names.numpy);
    if (numpy == NULL) {
        return NULL;
    }
    Py_ssize_t length = (Py_ssize_t)strnlen(layout->dtype, DTYPE_TEXT_SIZE);
    struct dtype dtype = {.object =
                              PyObject_CallMethod(numpy, "dtype", "s#", layout->dtype, length)};
    Py_DECREF(numpy);
    if (dtype.object != NULL) {
        memcpy(dtype.text, layout->dtype, DTYPE_TEXT_SIZE);
        remember(&made_dtypes, &dtype);
    }
    return dtype.object;
}

/* Sets `*count` to the length of the tuple, of which only the numbers that fit are read. */
static int read_numbers(PyObject *array, PyObject *name, int64_t *numbers, Py_ssize_t *count)
{
    PyObject *tuple = PyObject_GetAttr(array, name);
    if (tuple == NULL) {
        return -1;
    }
    *count = PyTuple_Size(tuple);
    for (Py_ssize_t i = 0; i < *count && i < ARRAY_LAYOUT_MAX_AXES; i++) {
        numbers[i] = PyLong_AsLongLong(PyTuple_GetItem(tuple, i));
    }
    Py_DECREF(tuple);
    return PyErr_Occurred() != NULL ? -1 : 0;
}

static int locate_on_device(PyObject *value, struct array *array)
{
    PyObject *pointer = PyObject_GetAttr(value, names.data);
    PyObject *address = pointer != NULL ? PyObject_GetAttr(pointer, names.ptr) : NULL;
    array->data = address != NULL ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(pointer);
    Py_XDECREF(address);
    return PyErr_Occurred() != NULL ? -1 : 0;
}

static int locate_on_host(PyObject *value, struct array *array)
{
    Py_buffer buffer;
    if (PyObject_GetBuffer(value, &buffer, PyBUF_STRIDES) != 0) {
        return -1;
    }
    array->data = buffer.buf;
    array->is_read_only = buffer.readonly != 0;
    PyBuffer_Release(&buffer);
    return 0;
}

static bool is_contiguous(const struct array_layout *layout, const int64_t *strides,
                          size_t item_size, char order)
{
    int64_t expected = (int64_t)item_size;
    for (size_t i = 0; i < layout->n_axes; i++) {
        size_t axis = order == 'F' ? i : layout->n_axes - 1 - i;
        if (layout->shape[axis] != 1 && strides[axis] != expected) {
            return false;
        }
        expected *= layout->shape[axis];
    }
    return true;
}

static enum array_form classify(struct array *array, const int64_t *strides, size_t item_size)
{
    struct array_layout *layout = &array->layout;
    bool repeats = false;
    array->size = item_size;
    for (size_t axis = 0; axis < layout->n_axes; axis++) {
        array->size *= (size_t)layout->shape[axis];
        repeats = repeats || (strides[axis] == 0 && layout->shape[axis] > 1);
    }
    if (array->size == 0 || repeats) {
        return array->size == 0 ? ARRAY_OTHER : ARRAY_BROADCAST;
    }
    layout->order = is_contiguous(layout, strides, item_size, 'C') ? 'C' : 'F';
    return layout->order == 'C' || is_contiguous(layout, strides, item_size, 'F') ? ARRAY_CONTIGUOUS
                                                                                  : ARRAY_STRIDED;
}

static bool is_array_of(PyObject *value, PyObject *library)
{
    PyObject *type = helpers_find_loaded(library, names.ndarray);
    bool is_array = type == (PyObject *)Py_TYPE(value);
    Py_XDECREF(type);
    return is_array;
}

int array_describe(PyObject *value, struct array *array)
{
    array->form = ARRAY_OTHER;
    bool on_device = is_array_of(value, names.cupy);
    if (!on_device && !is_array_of(value, names.numpy)) {
        return 0;
    }
    *array = (struct array){.on_device = on_device, .layout = {.tag = ARRAY_LAYOUT_TAG}};
    struct dtype dtype;
    int64_t strides[ARRAY_LAYOUT_MAX_AXES] = {0};
    Py_ssize_t n_axes = 0;
    if (describe_dtype(value, &dtype) != 0 ||
        read_numbers(value, names.strides, strides, &n_axes) != 0 ||
        read_numbers(value, names.shape, array->layout.shape, &n_axes) != 0) {
        return -1;
    }
    if (dtype.item_size == 0 || n_axes > ARRAY_LAYOUT_MAX_AXES) {
        return 0;
    }
    array->layout.n_axes = (uint8_t)n_axes;
    stpcpy(array->layout.library, on_device ? "cupy" : "numpy");
    memcpy(array->layout.dtype, dtype.text, DTYPE_TEXT_SIZE);
    array->form = classify(array, strides, dtype.item_size);
    return on_device ? locate_on_device(value, array) : locate_on_host(value, array);
}

static bool is_instance_in_numpy(PyObject *value, PyObject *name)
{
    PyObject *type = helpers_find_loaded(names.numpy, name);
    bool is_instance =
        type != NULL && PyType_Check(type) && PyObject_TypeCheck(value, (PyTypeObject *)type);
    Py_XDECREF(type);
    return is_instance;
}

bool array_is_number(PyObject *value)
{
    return (PyType_GetFlags(Py_TYPE(value)) & Py_TPFLAGS_HEAPTYPE) == 0 &&
           (is_instance_in_numpy(value, names.number) || is_instance_in_numpy(value, names.bool_));
}

bool array_is_of(const struct array_layout *layout, const char *library)
{
    return strncmp(layout->library, library, sizeof layout->library) == 0;
}

static PyObject *shape_of(const struct array_layout *layout)
{
    PyObject *shape = PyTuple_New(layout->n_axes);
    for (Py_ssize_t axis = 0; shape != NULL && axis < layout->n_axes; axis++) {
        PyObject *length = PyLong_FromLongLong(layout->shape[axis]);
        if (length == NULL || PyTuple_SetItem(shape, axis, length) != 0) {
            Py_CLEAR(shape);
        }
    }
    return shape;
}

/* These are the constructors of a library. NumPy has only the first. */
struct constructors {
    PyObject *module;
    PyObject *array;
    PyObject *memory;
    PyObject *pointer;
};

static void drop_constructors(struct constructors dropped)
{
    Py_XDECREF(dropped.module);
    Py_XDECREF(dropped.array);
    Py_XDECREF(dropped.memory);
    Py_XDECREF(dropped.pointer);
}

/* Looks them up unless they are those of the present module. PyImport_GetModule() waits for another
 * thread that is importing it. */
static int find_constructors(PyObject *library, struct constructors *kept)
{
    if (kept->module != NULL && kept->module == PyDict_GetItem(PyImport_GetModuleDict(), library)) {
        return 0;
    }
    struct constructors found = {.module = PyImport_GetModule(library)};
    if (found.module == NULL && PyErr_Occurred() == NULL) {
        found.module = PyImport_Import(library);
    }
    found.array = found.module != NULL ? PyObject_GetAttr(found.module, names.ndarray) : NULL;
    if (found.array != NULL && library == names.cupy) {
        PyObject *cuda = PyObject_GetAttr(found.module, names.cuda);
        found.memory = cuda != NULL ? PyObject_GetAttr(cuda, names.UnownedMemory) : NULL;
        found.pointer = found.memory != NULL ? PyObject_GetAttr(cuda, names.MemoryPointer) : NULL;
        Py_XDECREF(cuda);
    }
    if (PyErr_Occurred() != NULL) {
        drop_constructors(found);
        return -1;
    }
    struct constructors old = *kept;
    *kept = found;
    drop_constructors(old);
    return 0;
}

/* The constructors of both libraries take a shape, a dtype and the memory. */
static PyObject *construct(const struct constructors *library, const struct array_layout *layout,
                           PyObject *memory)
{
    PyObject *shape = shape_of(layout);
    PyObject *dtype = shape != NULL ? dtype_of(layout) : NULL;
    PyObject *arguments = dtype != NULL ? PyTuple_Pack(3, shape, dtype, memory) : NULL;
    PyObject *keywords = NULL;
    if (arguments != NULL && layout->order == 'F') {
        keywords = Py_BuildValue("{ss}", "order", "F");
    }
    PyObject *array =
        PyErr_Occurred() == NULL ? PyObject_Call(library->array, arguments, keywords) : NULL;
    Py_XDECREF(shape);
    Py_XDECREF(dtype);
    Py_XDECREF(arguments);
    Py_XDECREF(keywords);
    return array;
}

/* The worker's GPU is the first that its process sees. */
PyObject *array_on_device(const struct array_layout *layout, void *data, size_t size,
                          PyObject *owner)
{
    static struct constructors cupy;
    if (find_constructors(names.cupy, &cupy) != 0) {
        return NULL;
    }
    unsigned long long address = (uintptr_t)data;
    PyObject *memory =
        PyObject_CallFunction(cupy.memory, "KnOi", address, (Py_ssize_t)size, owner, 0);
    PyObject *pointer =
        memory != NULL ? PyObject_CallFunction(cupy.pointer, "Ni", memory, 0) : NULL;
    PyObject *array = pointer != NULL ? construct(&cupy, layout, pointer) : NULL;
    Py_XDECREF(pointer);
    return array;
}

PyObject *array_on_host(const struct array_layout *layout, PyObject *buffer)
{
    static struct constructors numpy;
    return find_constructors(names.numpy, &numpy) == 0 ? construct(&numpy, layout, buffer) : NULL;
}
