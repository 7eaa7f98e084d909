/* Reads the blocks of a blockwise layer from its one task, which Dask would copy for each block.
 *
 * A layer is a `_dask.layers.Blocks`, which also describes the bindings. */
#include "python/extension/client/graph/reader.h"

enum { LAYER_TASK, LAYER_SHAPE, LAYER_BINDINGS, LAYER_IS_REPEATABLE };

static bool is_in_range(PyObject *index, PyObject *length)
{
    if (!PyIndex_Check(index)) {
        return false;
    }
    Py_ssize_t number = PyNumber_AsSsize_t(index, NULL);
    return number >= 0 && number < PyLong_AsSsize_t(length);
}

PyObject *blocks_find_layer(struct reader *reader, PyObject *key)
{
    Py_ssize_t size = PyTuple_CheckExact(key) ? PyTuple_Size(key) : 0;
    PyObject *layer =
        size != 0 ? PyDict_GetItemWithError(reader->layers, PyTuple_GetItem(key, 0)) : NULL;
    PyObject *shape = layer != NULL ? PyTuple_GetItem(layer, LAYER_SHAPE) : NULL;
    if (shape == NULL || PyTuple_Size(shape) != size - 1) {
        return NULL;
    }
    for (Py_ssize_t i = 1; i < size; i++) {
        if (!is_in_range(PyTuple_GetItem(key, i), PyTuple_GetItem(shape, i - 1))) {
            return NULL;
        }
    }
    return layer;
}

int blocks_read(struct reader *reader, PyObject *layer, uint32_t node)
{
    struct node *block = &reader->graph->nodes[node];
    block->is_block = true;
    block->is_repeatable = PyTuple_GetItem(layer, LAYER_IS_REPEATABLE) == Py_True;
    struct scope scope = {.bindings = PyTuple_GetItem(layer, LAYER_BINDINGS), .block = block->key};
    return reading_read(reader, PyTuple_GetItem(layer, LAYER_TASK), &scope, block->key);
}

static int read_aligned(struct reader *reader, PyObject *pattern, PyObject *block)
{
    Py_ssize_t size = PyTuple_Size(pattern);
    PyObject *key = PyTuple_New(size);
    if (key == NULL) {
        return -1;
    }
    int status = 0;
    for (Py_ssize_t i = 0; status == 0 && i < size; i++) {
        PyObject *item = PyTuple_GetItem(pattern, i);
        Py_ssize_t position = i != 0 ? PyLong_AsSsize_t(item) : 0;
        item = position != 0 ? PyTuple_GetItem(block, position) : item;
        status = item != NULL ? PyTuple_SetItem(key, i, Py_NewRef(item)) : -1;
    }
    status = status == 0 ? reader_read_key(reader, key, true) : -1;
    Py_DECREF(key);
    return status;
}

int blocks_read_binding(struct reader *reader, PyObject *binding, PyObject *block)
{
    if (PyTuple_CheckExact(binding)) {
        return read_aligned(reader, binding, block);
    }
    int kind = reader_kind_of(reader, binding);
    if (kind < 0 || kind >= KIND_TASK) {
        return kind < 0 ? -1 : reading_read(reader, binding, NULL, NULL);
    }
    PyObject *argument = CALL(binding, block);
    int status = argument != NULL ? reading_read(reader, argument, NULL, NULL) : -1;
    Py_XDECREF(argument);
    return status;
}
