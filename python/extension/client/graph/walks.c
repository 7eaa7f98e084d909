/* A walk's stack has two numbers for each node on its path: the node, and its next token. */
#include "python/extension/client/graph/walks.h"

static int enter(struct graph *graph, uint32_t node, uint32_t visit)
{
    graph->nodes[node].visit = visit;
    return numbers_push(&graph->stack, node) != 0 ? -1 : numbers_push(&graph->stack, 0);
}

/* Returns the next input of the node on top of the stack, or NO_INDEX after its last. */
static uint32_t next_input(struct graph *graph)
{
    uint32_t *top = graph->stack.items + graph->stack.count - 2;
    const struct node *node = &graph->nodes[top[0]];
    while (top[1] < model_n_live_tokens(node)) {
        const struct token *token = model_tokens(graph, node) + top[1]++;
        if (token->kind == TOKEN_INPUT) {
            return token->index;
        }
    }
    return NO_INDEX;
}

static uint32_t leave(struct graph *graph)
{
    graph->stack.count -= 2;
    return graph->stack.items[graph->stack.count];
}

/* An alias that has been sorted leads to no further alias. */
static uint32_t resolve(const struct graph *graph, uint32_t index)
{
    const struct node *node = &graph->nodes[index];
    return node->kind == NODE_ALIAS ? model_tokens(graph, node)->index : index;
}

static int add_sorted(struct graph *graph, uint32_t index, uint32_t visit)
{
    struct node *node = &graph->nodes[index];
    node->visit = visit;
    for (uint32_t i = 0; i < model_n_live_tokens(node); i++) {
        struct token *token = model_tokens(graph, node) + i;
        if (token->kind == TOKEN_INPUT && graph->nodes[token->index].kind == NODE_ALIAS) {
            token->index = resolve(graph, token->index);
            token->is_aligned = false; /* An alias may lead out of the array, to a delayed call. */
        }
    }
    return node->kind == NODE_ALIAS ? 0 : numbers_push(&graph->sorted, index);
}

static int sort_from(struct graph *graph, uint32_t root, uint32_t entered, uint32_t left)
{
    int status = graph->nodes[root].visit != left ? enter(graph, root, entered) : 0;
    while (status == 0 && graph->stack.count != 0) {
        uint32_t input = next_input(graph);
        if (input == NO_INDEX) {
            status = add_sorted(graph, leave(graph), left);
        } else if (graph->nodes[input].visit == entered) {
            PyErr_Format(PyExc_RuntimeError, "the graph has a cycle through %R",
                         graph->nodes[graph->nodes[input].origin].key);
            status = -1;
        } else if (graph->nodes[input].visit != left) {
            status = enter(graph, input, entered);
        }
    }
    return status;
}

int walks_sort(struct graph *graph)
{
    uint32_t entered = ++graph->visit;
    uint32_t left = ++graph->visit;
    graph->sorted.count = graph->stack.count = 0;
    for (size_t i = 0; i < graph->wanted.count; i++) {
        uint32_t *wanted = &graph->wanted.items[i];
        if (sort_from(graph, *wanted, entered, left) != 0) {
            return -1;
        }
        *wanted = resolve(graph, *wanted);
        graph->nodes[*wanted].is_wanted = true;
    }
    return 0;
}

int walks_gather(struct graph *graph, uint32_t root, struct task_nodes *task)
{
    uint32_t visit = ++graph->visit;
    task->parts.count = task->inputs.count = graph->stack.count = 0;
    int status = enter(graph, root, visit);
    while (status == 0 && graph->stack.count != 0) {
        uint32_t input = next_input(graph);
        if (input == NO_INDEX) {
            status = numbers_push(&task->parts, leave(graph));
        } else if (graph->nodes[input].visit != visit) {
            graph->nodes[input].visit = visit;
            status = graph->nodes[input].is_inlined ? enter(graph, input, visit)
                                                    : numbers_push(&task->inputs, input);
        }
    }
    return status;
}

void walks_free(struct task_nodes *task)
{
    PyMem_Free(task->parts.items);
    PyMem_Free(task->inputs.items);
}
