/* Chooses the order in which a graph's tasks run, so that few results are held at once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum order_flags {
    ORDER_WANTED = 1, /* The result is kept to the end. */
    ORDER_GIVEN = 2   /* The result exists already, and outlives the graph. */
};

/* Tasks are numbered depth first from the wanted ones, each after its inputs. Task i reads
 * inputs[starts[i]] up to inputs[starts[i + 1]], which has no repeats. */
struct order_graph {
    uint32_t n_tasks;
    const uint32_t *starts;
    const uint32_t *inputs;
    const uint8_t *flags;
};

/* Fills `order` with all the tasks, each after its inputs. Returns false without memory. */
bool order_tasks(const struct order_graph *graph, uint32_t *order);
