/* Copies a task's options, and converts its label and its key. */
#include "python/extension/client/task.h"

int task_read_options(cc_task *task, PyObject *options)
{
    Py_buffer view;
    if (PyObject_GetBuffer(options, &view, PyBUF_SIMPLE) != 0) {
        return -1;
    }
    bool is_task = view.len == sizeof *task;
    if (is_task) {
        memcpy(task, view.buf, sizeof *task);
    }
    PyBuffer_Release(&view);
    if (!is_task) {
        PyErr_Format(PyExc_TypeError, "%R is not a cc_task", options);
        return -1;
    }
    return 0;
}

static int copy_label(struct task_draft *draft, PyObject *label)
{
    PyObject *encoded = PyUnicode_AsEncodedString(label, "utf-8", "replace");
    if (encoded == NULL) {
        return -1;
    }
    snprintf(draft->label, sizeof draft->label, "%s", PyBytes_AsString(encoded));
    draft->task.label = draft->label;
    Py_DECREF(encoded);
    return 0;
}

int task_begin(struct task_draft *draft, PyObject *options, PyObject *label)
{
    if (task_read_options(&draft->task, options) != 0) {
        return -1;
    }
    Py_ssize_t size;
    draft->task.label = PyUnicode_AsUTF8AndSize(label, &size);
    if (draft->task.label != NULL && size <= CC_MAX_FUNCTION_NAME) {
        return 0;
    }
    PyErr_Clear();
    return copy_label(draft, label);
}

int task_set_digest(struct task_draft *draft, const void *digest, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    if (size > TASK_MAX_DIGEST_SIZE) {
        PyErr_Format(PyExc_ValueError, "a digest has at most %d bytes", TASK_MAX_DIGEST_SIZE);
        return -1;
    }
    const unsigned char *bytes = digest;
    for (size_t i = 0; i < size; i++) {
        draft->key[2 * i] = digits[bytes[i] >> 4];
        draft->key[2 * i + 1] = digits[bytes[i] & 15];
    }
    draft->key[2 * size] = '\0';
    draft->task.key = draft->key;
    draft->task.flags |= CC_TASK_TRUST_KEY;
    return 0;
}
