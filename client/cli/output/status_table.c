/* Turns the status's JSON into text on workers, memory, functions, waits, errors and routes. */
#include "client/cli/output/status_table.h"

#include "client/cli/output/terminal.h"
#include "common/base/macros.h"
#include "common/base/text.h"

#include <string.h>

enum { MAX_ERRORS_SHOWN = 5, BAR_WIDTH = 10 };

static const char *text_of(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text != NULL ? text : "";
}

static long long number_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static double real_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static struct short_text text_seconds(double seconds)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"h", 3600}, {"min", 60}, {"s", 1}, {"ms", 1e-3}, {"us", 1e-6}};
    size_t unit = 0;
    while (unit + 1 < COUNT_OF(units) && seconds < units[unit].seconds) {
        unit++;
    }
    struct short_text result = {""};
    text_append(result.text, sizeof result.text, "%.1f %s", seconds / units[unit].seconds,
                units[unit].name);
    return result;
}

static void add_number(struct table_row *row, const json_t *worker, const char *key)
{
    table_cell_if(row, json_is_integer(json_object_get(worker, key)), "%lld",
                  number_of(worker, key));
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
    if (json_integer_value(json_object_get(memory, "outside_bytes")) != 0) {
        add_bytes(row, memory, "outside_bytes");
    } else {
        table_cell(row, "%s", "");
    }
}

static const struct table memory_table = {
    {{"WORKER"},
     {"SPILLS AT", true},
     {"ON GPU", true},
     {"IN RAM", true},
     {"ON DISK", true},
     {"SPILLED", true},
     {"OUTSIDE POOL", true}},
    fill_memory,
};

/* A worker with nothing to show has no row. */
static void fill_use(const void *workers, size_t index, struct table_row *row)
{
    const json_t *worker = json_array_get(workers, index);
    const json_t *gpu = json_object_get(worker, "gpu_use");
    if (!json_is_object(gpu) && real_of(worker, "busy_seconds") == 0 &&
        number_of(worker, "bytes_received") == 0) {
        return;
    }
    table_cell(row, "%s", text_of(worker, "name"));
    table_cell_if(row, json_is_integer(json_object_get(gpu, "percent")), "%lld%%",
                  number_of(gpu, "percent"));
    table_cell_if(row, json_is_object(gpu), "%s of %s",
                  text_bytes((uint64_t)number_of(gpu, "used_bytes")).text,
                  text_bytes((uint64_t)number_of(gpu, "total_bytes")).text);
    table_cell(row, "%s", text_seconds(real_of(worker, "busy_seconds")).text);
    add_bytes(row, worker, "bytes_received");
    add_bytes(row, worker, "bytes_sent");
}

static const struct table use_table = {
    {{"WORKER"},
     {"GPU USE", true},
     {"GPU MEMORY", true},
     {"BUSY", true},
     {"DATA IN", true},
     {"DATA OUT", true}},
    fill_use,
};

static void fill_function(const void *functions, size_t index, struct table_row *row)
{
    static const char *const counts[] = {"waiting", "queued", "sent", "done", "failed"};
    const json_t *function = json_array_get(functions, index);
    table_cell(row, "%s", text_of(function, "name"));
    double total = 0;
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        add_number(row, function, counts[i]);
        total += real_of(function, counts[i]);
    }
    table_cell(row, "%s", text_seconds(real_of(function, "seconds")).text);
    double ended = real_of(function, "done") + real_of(function, "failed");
    char bar[BAR_WIDTH + 1] = "";
    for (size_t i = 0; i < BAR_WIDTH; i++) {
        bar[i] = ended * BAR_WIDTH >= total * (double)(i + 1) ? '#' : '.';
    }
    table_cell(row, "%s", bar);
}

static const struct table function_table = {
    {{"FUNCTION"},
     {"WAITING", true},
     {"QUEUED", true},
     {"SENT", true},
     {"DONE", true},
     {"FAILED", true},
     {"TIME", true},
     {"PROGRESS"}},
    fill_function,
};

static void print_functions(const json_t *status)
{
    const json_t *functions = json_object_get(status, "functions");
    table_print(&function_table, functions, json_array_size(functions));
    if (number_of(status, "functions_omitted") != 0) {
        printf("and %lld more\n", number_of(status, "functions_omitted"));
    }
}

static void print_waits(const json_t *waits)
{
    for (size_t i = 0; i < json_array_size(waits); i++) {
        const json_t *wait = json_array_get(waits, i);
        const char *example = text_of(wait, "example");
        if (i == 0) {
            putchar('\n');
        }
        terminal_field(i == 0 ? "Waiting" : "", "%s%lld %s%s%s",
                       json_is_true(json_object_get(wait, "is_estimate")) ? "about " : "",
                       number_of(wait, "tasks"), text_of(wait, "text"),
                       *example != '\0' ? ", such as: " : "", example);
    }
}

static void print_errors(const json_t *status)
{
    const json_t *errors = json_object_get(status, "errors");
    size_t count = json_array_size(errors);
    for (size_t i = 0; i < MIN(count, MAX_ERRORS_SHOWN); i++) {
        const json_t *error = json_array_get(errors, count - 1 - i);
        char repeats[32] = "";
        if (number_of(error, "count") > 1) {
            text_append(repeats, sizeof repeats, ", %lld times", number_of(error, "count"));
        }
        if (i == 0) {
            putchar('\n');
        }
        terminal_field(i == 0 ? "Errors" : "", "%s ago%s: %s",
                       text_seconds(real_of(status, "time") - real_of(error, "time")).text, repeats,
                       text_of(error, "message"));
    }
}

/* Prints the peers that use the transport of route `first`, unless an earlier route uses it too. */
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
        text_append_item(peers, sizeof peers, ", ", text_of(route, "peer"));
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
    if (*text_of(status, "dashboard") != '\0') {
        terminal_field("Dashboard", "%s", text_of(status, "dashboard"));
    }
    terminal_field("Workers", "%zu", json_array_size(workers));
    terminal_field("Tasks", "%lld waiting, %lld queued, %lld sent, %lld done, %lld failed",
                   number_of(tasks, "waiting"), number_of(tasks, "queued"),
                   number_of(tasks, "sent"), number_of(tasks, "done"), number_of(tasks, "failed"));
    terminal_field("Objects", "%lld", number_of(status, "objects"));
    table_print(&worker_table, workers, json_array_size(workers));
    table_print(&memory_table, workers, json_array_size(workers));
    table_print(&use_table, workers, json_array_size(workers));
    print_routes(workers);
    print_functions(status);
    print_waits(json_object_get(status, "waits"));
    print_errors(status);
}
