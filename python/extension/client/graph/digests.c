/* Each token is written with a tag or a length, so different expressions give different bytes. */
#include "python/extension/client/graph/digests.h"

#include "python/extension/client/future.h"
#include "python/extension/client/graph/forms.h"
#include "python/extension/client/graph/walks.h"

enum { KEY_SIZE = 2 * BLAKE2B_DIGEST_SIZE + 1 };

/* These follow the kinds of tokens. */
enum { TAG_HANDLE = TOKEN_CALL + 1, TAG_WORKERS, TAG_NONCE };

struct hasher {
    struct graph *graph;
    PyObject *describe, *workers, *nonce;
    struct bytes text;
};

static int write_tag(struct hasher *hasher, uint8_t tag, uint32_t number)
{
    enum { MORE = 0x80 };
    uint8_t head[6] = {tag};
    size_t size = 1;
    for (; number >= MORE; number >>= 7) {
        head[size++] = (uint8_t)(number | MORE);
    }
    head[size++] = (uint8_t)number;
    return bytes_append(&hasher->text, head, size);
}

static int write_bytes(struct hasher *hasher, uint8_t tag, PyObject *bytes)
{
    char *data;
    Py_ssize_t size;
    if (bytes == NULL || PyBytes_AsStringAndSize(bytes, &data, &size) != 0 ||
        write_tag(hasher, tag, (uint32_t)size) != 0) {
        return -1;
    }
    return bytes_append(&hasher->text, data, (size_t)size);
}

static int write_value(struct hasher *hasher, const struct token *token)
{
    struct graph *graph = hasher->graph;
    if (forms_make(graph, token->index, hasher->describe) != 0 ||
        write_tag(hasher, token->kind, graph->values[token->index].form_size) != 0 ||
        forms_append(&hasher->text, graph, token->index) != 0) {
        return -1;
    }
    return token->kind == TOKEN_CALL ? write_tag(hasher, TOKEN_CALL, token->count) : 0;
}

static int write_expression(struct hasher *hasher, const struct node *node);

/* NOLINTBEGIN(misc-no-recursion): Python's recursion limit bounds the depth. */

/* Data counts as the literal that it would be, had Dask fused it into its reader. */
static int write_input(struct hasher *hasher, const struct node *input)
{
    if (input->kind == NODE_FUTURE && !input->is_inlined) {
        PyObject *handle = ((struct future *)input->future)->handle;
        if (handle != NULL && handle != Py_None) {
            return write_bytes(hasher, TAG_HANDLE, handle);
        }
    }
    if (input->name != NULL && input->kind != NODE_DATA) {
        return write_tag(hasher, TOKEN_INPUT, 0) != 0
                   ? -1
                   : bytes_append(&hasher->text, input->digest, sizeof input->digest);
    }
    if (Py_EnterRecursiveCall(" in a Dask graph") != 0) {
        return -1;
    }
    int status = write_expression(hasher, input);
    Py_LeaveRecursiveCall();
    return status;
}

static int write_expression(struct hasher *hasher, const struct node *node)
{
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < node->n_tokens; i++) {
        const struct token *token = model_tokens(hasher->graph, node) + i;
        status = token->kind == TOKEN_INPUT
                     ? write_input(hasher, &hasher->graph->nodes[token->index])
                     : write_value(hasher, token);
    }
    return status;
}

/* NOLINTEND(misc-no-recursion) */

/* A call on other workers is another call, since it may ask about its worker. */
static int write_workers(struct hasher *hasher, const struct node *node)
{
    PyObject *key = hasher->graph->nodes[node->origin].key;
    PyObject *workers = PyBytes_CheckExact(hasher->workers) ? Py_NewRef(hasher->workers)
                                                            : CALL(hasher->workers, key);
    int status = write_bytes(hasher, TAG_WORKERS, workers);
    Py_XDECREF(workers);
    return status;
}

static int make_digest(struct hasher *hasher, struct node *node)
{
    hasher->text.size = 0;
    if (forms_append_key(&hasher->text, node->name, hasher->describe) < 0) {
        return -1;
    }
    /* The name's size comes last, so that the text shows where the name ends. */
    uint32_t name_size = (uint32_t)hasher->text.size;
    int status = node->kind == NODE_DEFERRED ? write_bytes(hasher, TAG_NONCE, hasher->nonce)
                                             : write_expression(hasher, node);
    if (status != 0 || (node->kind == NODE_CALL && write_workers(hasher, node) != 0) ||
        bytes_append(&hasher->text, &name_size, sizeof name_size) != 0) {
        return -1;
    }
    blake2b(hasher->text.data, hasher->text.size, node->digest);
    return 0;
}

int digests_make(struct graph *graph, PyObject *describe, PyObject *workers, PyObject *nonce)
{
    graph->forms.size = 0;
    for (size_t i = 0; i < graph->n_values; i++) {
        graph->values[i].form_size = 0;
    }
    struct hasher hasher = {graph, describe, workers, nonce, {0}};
    int status = 0;
    for (size_t i = 0; status == 0 && i < graph->sorted.count; i++) {
        struct node *node = &graph->nodes[graph->sorted.items[i]];
        if (node->name != NULL) {
            status = model_tick(graph) != 0 ? -1 : make_digest(&hasher, node);
        }
    }
    PyMem_Free(hasher.text.data);
    graph->has_digests = status == 0;
    return status;
}

/* No task is submitted under the digest of a pick. */
static bool may_be_known(const struct node *node)
{
    return node->name != NULL && ((node->kind == NODE_CALL && node->n_picked == 0) ||
                                  (node->kind == NODE_DATA && node->key != NULL));
}

PyObject *digests_list(const struct graph *graph)
{
    static const char digits[] = "0123456789abcdef";
    Py_ssize_t count = 0;
    for (size_t i = 0; i < graph->sorted.count; i++) {
        count += may_be_known(&graph->nodes[graph->sorted.items[i]]);
    }
    PyObject *keys = PyBytes_FromStringAndSize(NULL, count * KEY_SIZE);
    char *next = keys != NULL ? PyBytes_AsString(keys) : NULL;
    for (size_t i = 0; next != NULL && i < graph->sorted.count; i++) {
        const struct node *node = &graph->nodes[graph->sorted.items[i]];
        if (may_be_known(node)) {
            for (size_t at = 0; at < sizeof node->digest; at++) {
                *next++ = digits[node->digest[at] >> 4];
                *next++ = digits[node->digest[at] & 0xf];
            }
            *next++ = '\0';
        }
    }
    return keys;
}

int digests_substitute(struct graph *graph, PyObject *found)
{
    size_t position = 0;
    for (size_t i = 0; i < graph->sorted.count; i++) {
        struct node *node = &graph->nodes[graph->sorted.items[i]];
        if (!may_be_known(node)) {
            continue;
        }
        PyObject *number = PyLong_FromSize_t(position++);
        if (number == NULL) {
            return -1;
        }
        PyObject *future = PyDict_GetItem(found, number);
        Py_DECREF(number);
        if (future != NULL) {
            node->future = Py_NewRef(future);
            node->kind = NODE_KNOWN;
            node->is_inlined = false;
        }
    }
    return walks_sort(graph);
}
