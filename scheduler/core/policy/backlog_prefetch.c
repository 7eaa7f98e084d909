/* Sending a task follows a chain of pointers: to its inputs and their holders, then to its readers,
 * which are placed next, and to their inputs and holders. In a large cluster each of those records
 * has left the cache. So each pass here takes one step for many tasks, and their loads overlap. */
#include "scheduler/core/policy/backlog_prefetch.h"

#include "scheduler/core/model/task.h"

enum { READERS = 2, MAX_TASKS = BACKLOG_PREFETCH_WINDOWS * (1 + READERS) };

enum { MOST_INTRODUCED_BYTES = 2 * CACHE_LINE };

struct task_list {
    const struct task *items[MAX_TASKS];
    size_t count;
};

static size_t add_parked_tasks(const struct list *draining, struct task_list *tasks)
{
    const struct queue *backlogs[BACKLOG_PREFETCH_WINDOWS];
    size_t count = 0;
    for (struct list *link = draining->next; link != draining && count < COUNT_OF(backlogs);
         link = link->next) {
        const struct window *window = window_of_link(link, WINDOWS_DRAINING);
        backlogs[count] = queue_in_turn(&window->turns);
        __builtin_prefetch(backlogs[count++]->tasks.entries);
        const struct worker *worker = window->worker;
        prefetch_range(worker->introduced,
                       MIN(worker->n_introduced_words * sizeof(uint64_t), MOST_INTRODUCED_BYTES));
        __builtin_prefetch(window->sent.previous);
        __builtin_prefetch(worker->replicas.previous);
    }
    for (size_t i = 0; i < count; i++) {
        tasks->items[i] = heap_peek(&backlogs[i]->tasks);
        task_prefetch(tasks->items[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (tasks->items[i]->state == TASK_QUEUED) {
            task_prefetch_objects(tasks->items[i]);
            id_map_prefetch(&backlogs[i]->window->worker->functions,
                            tasks->items[i]->definition->number);
            tasks->items[tasks->count++] = tasks->items[i];
        }
    }
    return count;
}

/* Adds the first and the last reader of each task, if they will be ready once it has been sent. */
static void add_readers(struct task_list *tasks)
{
    const struct edge *edges[BACKLOG_PREFETCH_WINDOWS * READERS];
    size_t n_edges = 0;
    for (size_t i = 0; i < tasks->count; i++) {
        const struct list *readers = &task_outputs(tasks->items[i])[0]->readers;
        const struct list *ends[READERS] = {readers->next, readers->previous};
        for (size_t end = 0; end < READERS && !list_is_empty(readers); end++) {
            edges[n_edges] = CONTAINER_OF(ends[end], struct edge, link);
            edge_prefetch_task(edges[n_edges++]);
        }
    }
    for (size_t i = 0; i < n_edges; i++) {
        if (edges[i]->task->n_awaited == 1) {
            task_prefetch_objects(edges[i]->task);
            tasks->items[tasks->count++] = edges[i]->task;
        }
    }
}

static void prefetch_holders(const struct task_list *tasks)
{
    const struct replica *replicas[MAX_TASKS * PREFETCHED_INPUTS];
    size_t n_replicas = 0;
    for (size_t i = 0; i < tasks->count; i++) {
        const struct task *task = tasks->items[i];
        for (size_t j = 0; j < MIN(task->n_inputs, PREFETCHED_INPUTS); j++) {
            const struct object *input = task->inputs[j].object;
            if (input->replicas != NULL) {
                prefetch_range(input->replicas, sizeof(struct replica));
                replicas[n_replicas++] = input->replicas;
            }
            if (input->is_being_made) {
                prefetch_range(input->producer, sizeof(struct task));
            }
        }
    }
    for (size_t i = 0; i < n_replicas; i++) {
        prefetch_range(replicas[i]->next, sizeof(struct replica));
        prefetch_range(replicas[i]->worker, offsetof(struct worker, windows[EXECUTOR_THREADS]));
    }
}

size_t backlog_prefetch(const struct list *draining)
{
    struct task_list tasks;
    tasks.count = 0;
    size_t n_windows = add_parked_tasks(draining, &tasks);
    add_readers(&tasks);
    prefetch_holders(&tasks);
    return n_windows;
}
