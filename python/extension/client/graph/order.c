/* Depth first is a good order for a tree. Where results have several readers it may hold them all:
 * it finishes the mean of u * u before it starts that of u * v, and keeps every chunk of u.
 *
 * A *greedy* order makes the readers of a new result its *goals*, since they free it. It runs the
 * goals that are ready, and else works towards the goal that has the least work behind it. That is
 * wrong for a result with many readers that each make something large, such as an open file. Sizes
 * are not known here, so greedy orders are made with several limits on the number of readers, and
 * the order that seems to hold least is taken. Each takes O(edges + tasks * log(tasks)) time. */
#include "python/extension/client/graph/order.h"

#include <stdlib.h>
#include <string.h>

/* A result with several readers weighs this much for each, up to so many. A small one weighs 1. */
enum { WEIGHT_OF_READER = 4, MOST_READERS = 16 };

/* Each limit on readers is so many times the one before. */
enum { FIRST_LIMIT = 4, LIMIT_GROWTH = 4 };

enum task_state { TASK_UNSEEN, TASK_IS_GOAL, TASK_IS_DONE };

struct task {
    uint32_t first_reader; /* This is an index into the search's `readers`. */
    uint32_t n_readers;
    uint32_t weight;
    float work;          /* It counts the tasks behind this one, once for each path. */
    uint32_t n_missing;  /* So many inputs are not done. */
    uint32_t next_input; /* The inputs before this index are done. */
    uint32_t n_unread;
    enum task_state state;
};

struct search {
    const struct order_graph *graph;
    struct task *tasks;
    uint32_t *readers;
    uint32_t *ready; /* This is a stack of the goals whose inputs are done. */
    size_t n_ready;
    uint32_t *blocked; /* This is a heap of the other goals. Some of them may be done by now. */
    size_t n_blocked;
    uint32_t *trial;
};

/* A task comes before its readers here, since it has no more work and a lower number. */
static bool is_nearer(const struct search *search, uint32_t first, uint32_t second)
{
    float first_work = search->tasks[first].work, second_work = search->tasks[second].work;
    return first_work < second_work || (!(second_work < first_work) && first < second);
}

static void push_blocked(struct search *search, uint32_t number)
{
    size_t place = search->n_blocked++;
    while (place != 0 && is_nearer(search, number, search->blocked[(place - 1) / 2])) {
        search->blocked[place] = search->blocked[(place - 1) / 2];
        place = (place - 1) / 2;
    }
    search->blocked[place] = number;
}

static void pop_blocked(struct search *search)
{
    uint32_t *heap = search->blocked;
    uint32_t last = heap[--search->n_blocked];
    size_t place = 0;
    for (size_t child = 1; child < search->n_blocked; child = 2 * place + 1) {
        child += child + 1 < search->n_blocked && is_nearer(search, heap[child + 1], heap[child]);
        if (!is_nearer(search, heap[child], last)) {
            break;
        }
        heap[place] = heap[child];
        place = child;
    }
    heap[place] = last;
}

static void add_goal(struct search *search, uint32_t number)
{
    search->tasks[number].state = TASK_IS_GOAL;
    if (search->tasks[number].n_missing == 0) {
        search->ready[search->n_ready++] = number;
    } else {
        push_blocked(search, number);
    }
}

static bool can_be_freed(const struct search *search, uint32_t number)
{
    return (search->graph->flags[number] & (ORDER_WANTED | ORDER_GIVEN)) == 0;
}

/* The readers are stacked last to first, so that they run in their own order. */
static void finish(struct search *search, uint32_t number, uint64_t limit)
{
    struct task *task = &search->tasks[number];
    bool sets_goals = can_be_freed(search, number) && task->n_readers <= limit;
    task->state = TASK_IS_DONE;
    for (uint32_t i = task->n_readers; i-- > 0;) {
        uint32_t reader = search->readers[task->first_reader + i];
        bool is_ready = --search->tasks[reader].n_missing == 0;
        if (search->tasks[reader].state == TASK_IS_GOAL ? is_ready : sets_goals) {
            add_goal(search, reader);
        }
    }
}

/* Returns whether any goal is left. If so, one is ready. */
static bool approach_goal(struct search *search)
{
    while (search->n_ready == 0 && search->n_blocked != 0) {
        struct task *goal = &search->tasks[search->blocked[0]];
        if (goal->state == TASK_IS_DONE) {
            pop_blocked(search);
            continue;
        }
        const uint32_t *inputs = search->graph->inputs;
        while (search->tasks[inputs[goal->next_input]].state == TASK_IS_DONE) {
            goal->next_input++;
        }
        /* That input is not a goal yet, or it would be nearer than this one. */
        add_goal(search, inputs[goal->next_input]);
    }
    return search->n_ready != 0;
}

static void order_greedily(struct search *search, uint64_t limit)
{
    const struct order_graph *graph = search->graph;
    for (uint32_t i = 0; i < graph->n_tasks; i++) {
        search->tasks[i].n_missing = graph->starts[i + 1] - graph->starts[i];
        search->tasks[i].next_input = graph->starts[i];
        search->tasks[i].state = TASK_UNSEEN;
    }
    search->n_blocked = 0;
    /* Results that exist come first, so that no task seems to wait for them. */
    uint32_t n_done = 0;
    for (uint32_t i = 0; i < graph->n_tasks; i++) {
        if ((graph->flags[i] & ORDER_GIVEN) != 0 && search->tasks[i].n_missing == 0) {
            search->trial[n_done++] = i;
            finish(search, i, limit);
        }
    }
    uint32_t first_left = 0;
    while (n_done < graph->n_tasks) {
        while (search->tasks[first_left].state == TASK_IS_DONE) {
            first_left++;
        }
        uint32_t next = approach_goal(search) ? search->ready[--search->n_ready] : first_left;
        search->trial[n_done++] = next;
        finish(search, next, limit);
    }
}

static bool is_shared(const struct search *search, uint32_t number)
{
    return search->tasks[number].n_readers > 1 && can_be_freed(search, number);
}

/* Guesses the size of a result. One that has several readers is usually a whole chunk. One that has
 * a single reader is often a partial sum, unless it is the product of two chunks. */
static uint32_t guess_weight(const struct search *search, uint32_t number)
{
    const struct order_graph *graph = search->graph;
    uint32_t n_readers = search->tasks[number].n_readers;
    if (is_shared(search, number)) {
        return WEIGHT_OF_READER * (n_readers < MOST_READERS ? n_readers : MOST_READERS);
    }
    if (n_readers == 0 || !can_be_freed(search, number)) {
        return 0;
    }
    uint32_t n_shared = 0, lightest = UINT32_MAX;
    for (uint32_t i = graph->starts[number]; i < graph->starts[number + 1]; i++) {
        if (is_shared(search, graph->inputs[i])) {
            uint32_t weight = search->tasks[graph->inputs[i]].weight;
            lightest = weight < lightest ? weight : lightest;
            n_shared++;
        }
    }
    return n_shared > 1 ? lightest : 1;
}

static uint64_t most_held(struct search *search, const uint32_t *order)
{
    const struct order_graph *graph = search->graph;
    uint64_t held = 0, most = 0;
    for (uint32_t place = 0; place < graph->n_tasks; place++) {
        uint32_t number = order[place];
        search->tasks[number].n_unread = search->tasks[number].n_readers;
        held += search->tasks[number].weight;
        most = held > most ? held : most;
        for (uint32_t i = graph->starts[number]; i < graph->starts[number + 1]; i++) {
            uint32_t input = graph->inputs[i];
            held -= --search->tasks[input].n_unread == 0 ? search->tasks[input].weight : 0;
        }
    }
    return most;
}

static void link_readers(struct search *search)
{
    const struct order_graph *graph = search->graph;
    struct task *tasks = search->tasks;
    for (uint32_t i = 0; i < graph->starts[graph->n_tasks]; i++) {
        tasks[graph->inputs[i]].n_readers++;
    }
    uint32_t n_edges = 0;
    for (uint32_t number = 0; number < graph->n_tasks; number++) {
        struct task *task = &tasks[number];
        task->first_reader = n_edges;
        n_edges += task->n_readers;
        task->n_readers = 0;
        task->work = (graph->flags[number] & ORDER_GIVEN) != 0 ? 0.0F : 1.0F;
        for (uint32_t i = graph->starts[number]; i < graph->starts[number + 1]; i++) {
            struct task *input = &tasks[graph->inputs[i]];
            search->readers[input->first_reader + input->n_readers++] = number;
            task->work += input->work;
        }
    }
}

/* Returns the next limit under which more results set goals, or zero if there is none. */
static uint64_t next_limit(const struct search *search, uint64_t limit)
{
    uint64_t fewest = UINT64_MAX;
    for (uint32_t i = 0; i < search->graph->n_tasks; i++) {
        uint64_t n_readers = search->tasks[i].n_readers;
        if (n_readers > limit && n_readers < fewest && can_be_freed(search, i)) {
            fewest = n_readers;
        }
    }
    if (fewest == UINT64_MAX) {
        return 0;
    }
    uint64_t next = FIRST_LIMIT;
    while (next < fewest) {
        next *= LIMIT_GROWTH;
    }
    return next;
}

static void improve(struct search *search, uint32_t *order)
{
    link_readers(search);
    for (uint32_t i = 0; i < search->graph->n_tasks; i++) {
        search->tasks[i].weight = guess_weight(search, i);
    }
    /* The weights are rough, so only a clear gain is worth leaving the depth-first order for. */
    uint64_t least = most_held(search, order) * 2 / 3;
    for (uint64_t limit = next_limit(search, 1); limit != 0; limit = next_limit(search, limit)) {
        order_greedily(search, limit);
        uint64_t held = most_held(search, search->trial);
        if (held < least) {
            least = held;
            memcpy(order, search->trial, search->graph->n_tasks * sizeof *order);
        }
    }
}

bool order_tasks(const struct order_graph *graph, uint32_t *order)
{
    size_t n_tasks = graph->n_tasks;
    for (uint32_t i = 0; i < n_tasks; i++) {
        order[i] = i;
    }
    if (n_tasks == 0) {
        return true;
    }
    struct task *tasks = calloc(n_tasks, sizeof *tasks);
    uint32_t *numbers = calloc(3 * n_tasks + graph->starts[n_tasks], sizeof *numbers);
    bool has_memory = tasks != NULL && numbers != NULL;
    if (has_memory) {
        struct search search = {.graph = graph,
                                .tasks = tasks,
                                .ready = numbers,
                                .blocked = numbers + n_tasks,
                                .trial = numbers + 2 * n_tasks,
                                .readers = numbers + 3 * n_tasks};
        improve(&search, order);
    }
    free(tasks);
    free(numbers);
    return has_memory;
}
