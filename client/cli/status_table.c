#include "status_table.h"

#include "terminal.h"
#include "text.h"

#include <string.h>

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text != NULL ? text : "";
}

static long long number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static void add_number(struct table_row *row, const json_t *worker, const char *key)
{
    if (json_is_integer(json_object_get(worker, key))) {
        table_cell(row, "%lld", number_of(worker, key));
    } else {
        table_cell(row, "%s", "");
    }
}

static void add_bytes(struct table_row *row, const json_t *object, const char *key)
{
    table_cell(row, "%s", text_bytes((uint64_t)number_of(object, key)).text);
}

static void fill_worker(const void *workers, size_t index, struct table_row *row)
{
    const json_t *worker = json_array_get(workers, index);
    table_cell(row, "%s", text_of(worker, "name"));
    table_cell(row, "%s", text_of(worker, "state"));
    table_cell(row, "%s", text_of(worker, "host"));
    add_number(row, worker, "pid");
    add_number(row, worker, "gpu");
    table_cell(row, "%s", text_of(worker, "device_name"));
    table_cell(row, "%s", text_of(worker, "cpus"));
    add_bytes(row, worker, "object_bytes");
    add_number(row, worker, "tasks_sent");
    add_number(row, worker, "tasks_done");
}

static const struct table worker_table = {
    {{"WORKER"},
     {"STATE"},
     {"HOST"},
     {"PID", true},
     {"GPU", true},
     {"DEVICE"},
     {"CPUS"},
     {"OBJECTS", true},
     {"SENT", true},
     {"DONE", true}},
    fill_worker,
};

/* A host worker's device is its RAM, and it spills from there straight to disk. */
static void fill_memory(const void *workers, size_t index, struct table_row *row)
{
    const json_t *worker = json_array_get(workers, index);
    const json_t *memory = json_object_get(worker, "memory");
    table_cell(row, "%s", text_of(worker, "name"));
    add_bytes(row, memory, "limit_bytes");
    if (strcmp(text_of(worker, "device"), "host") == 0) {
        table_cell(row, "%s", "");
        add_bytes(row, memory, "device_bytes");
    } else {
        add_bytes(row, memory, "device_bytes");
        add_bytes(row, memory, "host_bytes");
    }
    add_bytes(row, memory, "disk_bytes");
    add_bytes(row, memory, "spilled_bytes");
}

static const struct table memory_table = {
    {{"WORKER"},
     {"SPILLS AT", true},
     {"ON GPU", true},
     {"IN RAM", true},
     {"ON DISK", true},
     {"SPILLED", true}},
    fill_memory,
};

/* Prints the peers that share the transport of route `first`, unless an earlier route has it. */
static void print_peers(const json_t *worker, size_t first, const char **label)
{
    const json_t *routes = json_object_get(worker, "routes");
    const char *transport = text_of(json_array_get(routes, first), "transport");
    char peers[STATUS_MESSAGE_SIZE] = "";
    for (size_t i = 0; i < json_array_size(routes); i++) {
        const json_t *route = json_array_get(routes, i);
        if (strcmp(text_of(route, "transport"), transport) != 0) {
            continue;
        }
        if (i < first) {
            return;
        }
        text_append(peers, sizeof peers, "%s%s", i > first ? ", " : "", text_of(route, "peer"));
    }
    if (**label != '\0') {
        putchar('\n');
    }
    terminal_field(*label, "%s to %s: %s", text_of(worker, "name"), peers, transport);
    *label = "";
}

static void print_routes(const json_t *workers)
{
    const char *label = "Transports";
    for (size_t i = 0; i < json_array_size(workers); i++) {
        const json_t *worker = json_array_get(workers, i);
        for (size_t j = 0; j < json_array_size(json_object_get(worker, "routes")); j++) {
            print_peers(worker, j, &label);
        }
    }
}

void status_table_print(const json_t *status)
{
    const json_t *tasks = json_object_get(status, "tasks");
    const json_t *workers = json_object_get(status, "workers");
    terminal_field("Scheduler", "%s", text_of(status, "address"));
    terminal_field("Workers", "%zu", json_array_size(workers));
    terminal_field("Tasks", "%lld waiting, %lld queued, %lld sent, %lld done, %lld failed",
                   number_of(tasks, "waiting"), number_of(tasks, "queued"),
                   number_of(tasks, "sent"), number_of(tasks, "done"), number_of(tasks, "failed"));
    terminal_field("Objects", "%lld", number_of(status, "objects"));
    table_print(&worker_table, workers, json_array_size(workers));
    table_print(&memory_table, workers, json_array_size(workers));
    print_routes(workers);
}
