/* A cluster's status in a terminal. */
#include "commands.h"

#include "macros.h"
#include "text.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { CELL_SIZE = 160 };

static const struct column {
    const char *title;
    const char *key;
    bool is_bytes;
} columns[] = {
    {"WORKER", "name", false},         {"STATE", "state", false},
    {"HOST", "host", false},           {"PID", "pid", false},
    {"DEVICE", "device_name", false},  {"CPUS", "cpus", false},
    {"OBJECTS", "object_bytes", true}, {"SENT", "tasks_sent", false},
    {"DONE", "tasks_done", false},
};

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text != NULL ? text : "-";
}

static long long number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* Without a worker, the column's title. */
static void format_cell(const json_t *worker, const struct column *column, char cell[CELL_SIZE])
{
    cell[0] = '\0';
    if (worker == NULL) {
        text_copy(cell, CELL_SIZE, column->title);
    } else if (column->is_bytes) {
        text_copy(cell, CELL_SIZE, text_bytes((uint64_t)number_of(worker, column->key)).text);
    } else if (json_is_integer(json_object_get(worker, column->key))) {
        text_append(cell, CELL_SIZE, "%lld", number_of(worker, column->key));
    } else {
        text_copy(cell, CELL_SIZE, text_of(worker, column->key));
    }
}

static void print_workers(const json_t *workers)
{
    char cell[CELL_SIZE];
    size_t widths[COUNT_OF(columns)] = {0};
    size_t n_rows = json_array_size(workers) + 1;
    for (size_t row = 0; row < n_rows; row++) {
        for (size_t i = 0; i + 1 < COUNT_OF(columns); i++) {
            format_cell(row != 0 ? json_array_get(workers, row - 1) : NULL, &columns[i], cell);
            widths[i] = MAX(widths[i], strlen(cell) + 2);
        }
    }
    for (size_t row = 0; row < n_rows; row++) {
        for (size_t i = 0; i < COUNT_OF(columns); i++) {
            format_cell(row != 0 ? json_array_get(workers, row - 1) : NULL, &columns[i], cell);
            printf("%-*s", (int)widths[i], cell);
        }
        putchar('\n');
    }
}

static void print_routes(const json_t *workers)
{
    const char *heading = "\nTransports between the workers that have exchanged objects:\n";
    size_t i;
    json_t *worker;
    json_array_foreach (workers, i, worker) {
        size_t j;
        json_t *route;
        json_array_foreach (json_object_get(worker, "routes"), j, route) {
            printf("%s  %s to %s: %s\n", heading, text_of(worker, "name"), text_of(route, "peer"),
                   text_of(route, "transport"));
            heading = "";
        }
    }
}

void status_table_print(const json_t *status)
{
    const json_t *tasks = json_object_get(status, "tasks");
    const json_t *workers = json_object_get(status, "workers");
    printf("Scheduler  %s\n", text_of(status, "address"));
    printf("Tasks      %lld waiting, %lld queued, %lld sent, %lld done, %lld failed\n",
           number_of(tasks, "waiting"), number_of(tasks, "queued"), number_of(tasks, "sent"),
           number_of(tasks, "done"), number_of(tasks, "failed"));
    printf("Objects    %lld\n", number_of(status, "objects"));
    printf("Workers    %zu\n", json_array_size(workers));
    if (json_array_size(workers) != 0) {
        putchar('\n');
        print_workers(workers);
        print_routes(workers);
    }
}
