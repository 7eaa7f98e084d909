/* Each pass is linear in the size of the graph. */
#include "python/extension/client/graph/fusion.h"

#include "python/extension/client/graph/walks.h"

/* A task needs all its inputs in memory at once. So a chain that takes further data as it goes is
 * cut when it has this many. */
enum { MAX_JOINED_INPUTS = 8 };

#define SEVERAL_TASKS (NO_INDEX - 1)

struct usage {
    uint32_t task;     /* All readers of the node run in the task of this node. */
    uint32_t n_inputs; /* A task has so many, once it has been joined with those before it. */
    bool is_unaligned; /* One of its readers is no block, or takes it in a list with others. */
};

static struct node *sorted_node(const struct graph *graph, size_t position)
{
    return &graph->nodes[graph->sorted.items[position]];
}

static bool is_pick(const struct node *node)
{
    return node->kind == NODE_CALL && node->n_picked != 0;
}

void fusion_split_outputs(struct graph *graph)
{
    uint32_t read_whole = ++graph->visit;
    for (size_t i = 0; i < graph->sorted.count; i++) {
        const struct node *node = sorted_node(graph, i);
        for (uint32_t at = 0; at < model_n_live_tokens(node); at++) {
            const struct token *token = model_tokens(graph, node) + at;
            if (token->kind != TOKEN_INPUT) {
                continue;
            }
            struct node *input = &graph->nodes[token->index];
            bool agrees = input->n_outputs == 0 || input->n_outputs == node->n_picked;
            if (is_pick(node) && agrees && input->visit != read_whole && input->kind == NODE_CALL &&
                !is_pick(input) && !input->is_wanted && !input->is_inlined) {
                input->n_outputs = node->n_picked;
            } else {
                input->n_outputs = 0;
                input->visit = read_whole;
            }
        }
    }
    for (size_t i = 0; i < graph->sorted.count; i++) {
        struct node *node = sorted_node(graph, i);
        if (is_pick(node) && graph->nodes[model_tokens(graph, node)->index].n_outputs != 0) {
            node->kind = NODE_OUTPUT;
            node->n_tokens = 1;
            node->is_inlined = false;
        }
    }
}

static bool may_be_inlined(const struct node *node)
{
    return node->kind == NODE_CALL && !node->is_wanted && node->n_outputs == 0;
}

static bool has_inputs(const struct graph *graph, const struct node *node)
{
    for (uint32_t i = 0; i < node->n_tokens; i++) {
        if (model_tokens(graph, node)[i].kind == TOKEN_INPUT) {
            return true;
        }
    }
    return false;
}

static bool joins_readers(const struct graph *graph, const struct node *node,
                          const struct usage *usage)
{
    if (!may_be_inlined(node) || usage->is_unaligned) {
        return false;
    }
    if (usage->task == SEVERAL_TASKS) {
        return node->is_repeatable;
    }
    return node->is_block || !has_inputs(graph, node);
}

/* Readers come first, so a node's usage is complete when its turn comes. */
static void fuse_blocks(struct graph *graph, struct usage *usages)
{
    for (size_t i = graph->sorted.count; i-- != 0;) {
        uint32_t index = graph->sorted.items[i];
        struct node *node = &graph->nodes[index];
        node->is_inlined = node->is_inlined || joins_readers(graph, node, &usages[index]);
        uint32_t task = node->is_inlined ? usages[index].task : index;
        for (uint32_t at = 0; at < model_n_live_tokens(node); at++) {
            const struct token *token = model_tokens(graph, node) + at;
            if (token->kind == TOKEN_INPUT) {
                struct usage *usage = &usages[token->index];
                usage->task = usage->task == NO_INDEX || usage->task == task ? task : SEVERAL_TASKS;
                usage->is_unaligned |= !token->is_aligned;
            }
        }
    }
}

/* Returns the only input that is neither data nor a future, or else NO_INDEX. */
static uint32_t only_computed(const struct graph *graph, const struct numbers *inputs)
{
    uint32_t found = NO_INDEX;
    for (size_t i = 0; i < inputs->count; i++) {
        uint8_t kind = graph->nodes[inputs->items[i]].kind;
        if (kind != NODE_DATA && kind != NODE_FUTURE && kind != NODE_KNOWN) {
            if (found != NO_INDEX) {
                return NO_INDEX;
            }
            found = inputs->items[i];
        }
    }
    return found;
}

static int fuse_chains(struct graph *graph, struct usage *usages)
{
    struct task_nodes task = {0};
    int status = 0;
    for (size_t i = 0; status == 0 && i < graph->sorted.count; i++) {
        uint32_t index = graph->sorted.items[i];
        const struct node *node = &graph->nodes[index];
        if (node->kind != NODE_CALL || node->is_inlined ||
            (status = walks_gather(graph, index, &task)) != 0) {
            continue;
        }
        uint32_t n_inputs = usages[index].n_inputs = (uint32_t)task.inputs.count;
        uint32_t input = only_computed(graph, &task.inputs);
        if (input == NO_INDEX || usages[input].task != index ||
            !may_be_inlined(&graph->nodes[input])) {
            continue;
        }
        uint32_t n_joined = usages[input].n_inputs + n_inputs - 1;
        if (n_inputs == 1 || (node->is_block && n_joined <= MAX_JOINED_INPUTS)) {
            graph->nodes[input].is_inlined = true;
            usages[index].n_inputs = n_joined;
        }
    }
    walks_free(&task);
    return status;
}

int fusion_fuse(struct graph *graph)
{
    struct usage *usages = binding_allocate(graph->n_nodes, sizeof *usages);
    if (usages == NULL) {
        return -1;
    }
    for (size_t i = 0; i < graph->n_nodes; i++) {
        usages[i].task = NO_INDEX;
    }
    fuse_blocks(graph, usages);
    int status = fuse_chains(graph, usages);
    PyMem_Free(usages);
    return status;
}
