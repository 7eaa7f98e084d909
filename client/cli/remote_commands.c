/* The commands that talk to a running scheduler. */
#include "commands.h"

#include "client_state.h"
#include "clock.h"
#include "quantity.h"
#include "status_table.h"

#include <stdlib.h>

/* Whoever asks about a scheduler that should be running wants to hear soon that it is not. */
#define BRIEF_CONNECT_TIMEOUT 3.0

struct invocation {
    const char *address;
    cc_config *config; /* NULL if there is nothing more to do */
};

static cc_status read_invocation(struct program program, int argc, char **argv,
                                 struct invocation *invocation)
{
    static const char *const shown[] = {"scheduler_file", "scheduler_port", "key_file",
                                        "connect_timeout", NULL};
    *invocation = (struct invocation){0};
    program.shown_options = shown;
    program.operands = &invocation->address;
    program.max_operands = 1;
    return config_read_command_line(&program, argc, argv, &invocation->config);
}

/* Takes the invocation's configuration. `timeout` applies unless the user has set another. */
static cc_status connect_within(const struct invocation *invocation, double timeout,
                                cc_client **client)
{
    if (!config_is_set(invocation->config, "connect_timeout")) {
        invocation->config->connect_timeout = timeout;
    }
    return client_open(invocation->address, invocation->config, client);
}

static cc_status print_status(const char *text, bool as_json)
{
    json_error_t error;
    json_t *status = json_loads(text, 0, &error);
    if (status == NULL) {
        return status_set(CC_ERROR_PROTOCOL, "the scheduler's status is malformed: %s", error.text);
    }
    if (as_json) {
        json_dumpf(status, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        status_table_print(status);
    }
    json_decref(status);
    return CC_OK;
}

cc_status command_status(int argc, char **argv)
{
    const char *as_json = NULL;
    const struct program_flag flag = {"json", NULL, "Print JSON", &as_json};
    struct program program = {"cudacluster status", "[ADDRESS] [--json] [OPTIONS]",
                              "Shows a cluster's workers and tasks.", .flags = &flag, .n_flags = 1};
    struct invocation invocation;
    TRY(read_invocation(program, argc, argv, &invocation));
    if (invocation.config == NULL) {
        return CC_OK;
    }
    cc_client *client;
    TRY(connect_within(&invocation, BRIEF_CONNECT_TIMEOUT, &client));
    char *text;
    cc_status status = cc_describe(client, &text);
    cc_disconnect(client);
    if (status == CC_OK) {
        status = print_status(text, as_json != NULL);
    }
    free(text);
    return status;
}

static cc_status parse_wait_flags(const char *count_text, const char *timeout_text, size_t *count,
                                  double *timeout)
{
    int number;
    if (quantity_parse_integer(count_text, 0, MAX_NODE, &number) != CC_OK) {
        return status_wrap(CC_ERROR_CONFIG, "--workers");
    }
    *count = (size_t)number;
    *timeout = CC_FOREVER;
    if (timeout_text != NULL && quantity_parse_duration(timeout_text, timeout) != CC_OK) {
        return status_wrap(CC_ERROR_CONFIG, "--timeout");
    }
    return CC_OK;
}

cc_status command_wait(int argc, char **argv)
{
    const char *count_text = "1";
    const char *timeout_text = NULL;
    const struct program_flag flags[] = {
        {"workers", "N", "How many workers must run (default: 1)", &count_text},
        {"n-workers", "N", "The same", &count_text},
        {"timeout", "DURATION", "Fail after this long (default: never)", &timeout_text},
    };
    struct program program = {"cudacluster wait", "[ADDRESS] --workers N [OPTIONS]",
                              "Waits until a cluster has enough running workers.", .flags = flags,
                              .n_flags = COUNT_OF(flags)};
    struct invocation invocation;
    TRY(read_invocation(program, argc, argv, &invocation));
    if (invocation.config == NULL) {
        return CC_OK;
    }
    size_t count;
    double timeout;
    if (parse_wait_flags(count_text, timeout_text, &count, &timeout) != CC_OK) {
        cc_config_destroy(invocation.config);
        return CC_ERROR_CONFIG;
    }
    int64_t deadline = clock_now() + clock_span(timeout);
    cc_client *client;
    TRY(connect_within(&invocation, timeout < 0 ? invocation.config->connect_timeout : timeout,
                       &client));
    int64_t remaining = (deadline - clock_now()) / MILLISECOND * MILLISECOND;
    cc_status status = cc_wait_for_workers(client, count, clock_seconds(MAX(remaining, 0)));
    cc_disconnect(client);
    return status;
}

cc_status command_shutdown(int argc, char **argv)
{
    struct program program = {"cudacluster shutdown", "[ADDRESS] [OPTIONS]",
                              .summary = "Stops a scheduler and all of its workers."};
    struct invocation invocation;
    TRY(read_invocation(program, argc, argv, &invocation));
    if (invocation.config == NULL) {
        return CC_OK;
    }
    cc_client *client;
    TRY(connect_within(&invocation, BRIEF_CONNECT_TIMEOUT, &client));
    cc_status status = cc_shutdown(client);
    cc_disconnect(client);
    return status;
}
