/* Graphs. A graph is the work that a capture has kept, which each launch runs again in that order.
 * Its handles and its unfinished launches share it, so either kind of handle may be destroyed at
 * any time. */
#include "tests/fake_cuda/driver/fake_driver.h"

#include <stdlib.h>

struct graph {
    struct list nodes;
    size_t n_references;
};

struct graph_handle {
    struct object object;
    struct graph *graph;
};

struct graph_launch {
    struct work work;
    struct graph *graph;
};

struct graph *graph_create(void)
{
    struct graph *graph = allocate_zeroed(sizeof *graph);
    list_init(&graph->nodes);
    graph->n_references = 1;
    return graph;
}

void graph_add(struct graph *graph, struct work *work)
{
    work->context = context_current();
    list_append(&graph->nodes, &work->link);
}

void graph_release(struct graph *graph)
{
    if (--graph->n_references == 0) {
        LIST_FOR_EACH (link, &graph->nodes) {
            free(CONTAINER_OF(link, struct work, link));
        }
        free(graph);
    }
}

static void clear_handle(struct object *object)
{
    graph_release(CONTAINER_OF(object, struct graph_handle, object)->graph);
    object->context->holdings.n_graphs--;
    context_publish(object->context);
}

void *graph_open_handle(struct graph *graph, enum object_kind kind)
{
    struct graph_handle *opened = object_create(kind, sizeof *opened);
    opened->object.clear = clear_handle;
    opened->graph = graph;
    graph->n_references++;
    context_current()->holdings.n_graphs++;
    context_publish(context_current());
    return opened->object.handle;
}

static CUresult find_handle(enum object_kind kind, const void *handle, struct graph_handle **found)
{
    *found = object_find(kind, handle);
    return *found != NULL ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult close_handle(enum object_kind kind, const void *handle)
{
    struct graph_handle *found = NULL;
    CUDA_TRY(find_handle(kind, handle, &found));
    object_destroy(&found->object);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph handle,
                                     unsigned long long flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct graph_handle *found = NULL;
    CUDA_TRY(flags == 0 ? find_handle(OBJECT_GRAPH, handle, &found) : CUDA_ERROR_NOT_SUPPORTED);
    *executable = graph_open_handle(found->graph, OBJECT_EXECUTABLE_GRAPH);
    return CUDA_SUCCESS;
}

/* A node's handle is the address of its work. */
CUresult cuGraphGetNodes(CUgraph handle, CUgraphNode *nodes, size_t *count)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct graph_handle *found = NULL;
    CUDA_TRY(find_handle(OBJECT_GRAPH, handle, &found));
    if (nodes != NULL && *count == 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    size_t n_nodes = 0;
    LIST_FOR_EACH (link, &found->graph->nodes) {
        if (nodes == NULL) {
            n_nodes++;
        } else if (n_nodes < *count) {
            nodes[n_nodes++] = (CUgraphNode)CONTAINER_OF(link, struct work, link);
        }
    }
    *count = n_nodes;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    *type = ((const struct work *)node)->type;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return close_handle(OBJECT_GRAPH, handle);
}

CUresult cuGraphExecDestroy(CUgraphExec handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return close_handle(OBJECT_EXECUTABLE_GRAPH, handle);
}

static CUresult run_launch(struct work *work)
{
    LIST_FOR_EACH (link, &CONTAINER_OF(work, struct graph_launch, work)->graph->nodes) {
        struct work *node = CONTAINER_OF(link, struct work, link);
        CUDA_TRY(node->run(node));
        driver_lock();
        CUresult fault = work->context->fault;
        driver_unlock();
        CUDA_TRY(fault);
    }
    return CUDA_SUCCESS;
}

static void clear_launch(struct work *work)
{
    graph_release(CONTAINER_OF(work, struct graph_launch, work)->graph);
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct graph_handle *found = NULL;
    struct stream *stream = NULL;
    CUDA_TRY(find_handle(OBJECT_EXECUTABLE_GRAPH, handle, &found));
    CUDA_TRY(stream_find(stream_handle, &stream));
    CUDA_TRY(capture_check_stream(stream_handle));
    struct graph_launch *launch = allocate_zeroed(sizeof *launch);
    *launch = (struct graph_launch){{.run = run_launch, .clear = clear_launch}, found->graph};
    found->graph->n_references++;
    return stream_enqueue(stream, &launch->work);
}
