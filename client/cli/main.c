/* The `cudacluster` program: the table of its commands, and the reading of its command line. */
#include "client/cli/commands.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "config/command_line.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct invocation invocation;

#define TIMEOUT_FLAG \
    "timeout", "DURATION", "Fail after this long (default: never)", &invocation.timeout

static const char *const connection_options[] = {"scheduler_file", "scheduler_port", "key_file",
                                                 "connect_timeout", NULL};
static const char *const key_options[] = {"key_file", NULL};

static const struct command {
    const char *name;
    cc_status (*run)(struct invocation *run);
    const char *help; /* This is the line in the list of commands. */
    /* The remaining fields are those of a `struct program`. */
    const char *usage;
    const char *summary;
    size_t max_operands;
    const char *const *shown_options;
    struct program_flag flags[4]; /* A flag without a name ends the array. */
} commands[] = {
    {"status", command_status, "Show the workers and the tasks", "[ADDRESS] [--json] [OPTIONS]",
     "Shows a cluster's workers and tasks.", .max_operands = 1, .shown_options = connection_options,
     .flags = {{"json", NULL, "Print JSON", &invocation.json}}},
    {"trace", command_trace, "Write the workers' timeline to a file, for Perfetto",
     "[ADDRESS] FILE [OPTIONS]", "Writes the latest tasks, transfers and spills for Perfetto.",
     .max_operands = 2, .shown_options = connection_options},
    {"wait", command_wait, "Wait until enough workers run", "[ADDRESS] --workers N [OPTIONS]",
     "Waits until a cluster has enough running workers.", .max_operands = 1,
     .shown_options = connection_options,
     .flags = {{"workers", "N", "How many workers must run (default: 1)", &invocation.workers},
               {"n-workers", "N", "The same", &invocation.workers},
               {TIMEOUT_FLAG}}},
    {"retire", command_retire, "Have workers hand over their work and leave",
     "[tcp://ADDRESS] NAME|ID... [OPTIONS]",
     "Has each worker in turn finish its running tasks, hand over its objects and leave.\n"
     "A number is an id only if it is no worker's name; id:ID always is.",
     .max_operands = SIZE_MAX, .shown_options = connection_options, .flags = {{TIMEOUT_FLAG}}},
    {"restart", command_restart, "Drop all tasks and objects, and start the workers afresh",
     "[ADDRESS] [OPTIONS]", "Drops all tasks and objects, and waits for fresh workers.",
     .max_operands = 1, .shown_options = connection_options, .flags = {{TIMEOUT_FLAG}}},
    {"scale", command_scale, "Set the number of workers on the scheduler's machine",
     "[ADDRESS] N [OPTIONS]",
     "Starts or retires workers on the scheduler's machine, until N run there.", .max_operands = 2,
     .shown_options = connection_options, .flags = {{TIMEOUT_FLAG}}},
    {"shutdown", command_shutdown, "Stop the scheduler and all of its workers",
     "[ADDRESS] [OPTIONS]", "Stops a scheduler and all of its workers.", .max_operands = 1,
     .shown_options = connection_options},
    {"keygen", command_keygen, "Make a key for a cluster", "[FILE] [--force] [OPTIONS]",
     "Writes a new key to FILE, or else to the key file, for this user alone to read.\n"
     "A scheduler that runs keeps the key that it started with.",
     .max_operands = 1, .shown_options = key_options,
     .flags = {{"force", NULL, "Replace the file if it exists", &invocation.force}}},
    {"doctor", command_doctor, "Check this machine and the options, and say what to improve",
     "[--config FILE] [OPTIONS]",
     "Shows the driver, the GPUs, the topology and UCX, times the start of a private\n"
     "cluster with these options, and says what to improve. It changes nothing, and\n"
     "exits with 1 if that cluster cannot start.",
     .max_operands = 0},
};

static cc_status run_command(const struct command *command, int argc, char **argv)
{
    static char name[32] = "cudacluster "; /* The log handler uses it until the process exits. */
    text_append(name, sizeof name, "%s", command->name);
    struct program program = {name,
                              command->usage,
                              command->summary,
                              command->flags,
                              .shown_options = command->shown_options,
                              .operands = calloc((size_t)argc + 1, sizeof(char *)),
                              .max_operands = command->max_operands};
    if (program.operands == NULL) {
        return status_no_memory();
    }
    while (program.flags[program.n_flags].name != NULL) {
        program.n_flags++;
    }
    invocation.operands = program.operands;
    cc_status status = config_read_command_line(&program, argc, argv, &invocation.config);
    if (status == CC_OK && invocation.config != NULL) {
        status = command->run(&invocation);
        cc_disconnect(invocation.client);
        cc_config_destroy(invocation.config);
    }
    free(program.operands);
    return status;
}

static void print_help(void)
{
    puts("Usage: cudacluster COMMAND [OPTIONS]\n\nCommands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        printf("  %-10s %s\n", commands[i].name, commands[i].help);
    }
    puts("\n'cudacluster COMMAND --help' lists a command's options.");
}

static cc_status dispatch(int argc, char **argv)
{
    const char *first = argc > 1 ? argv[1] : "";
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0) {
        print_help();
        return CC_OK;
    }
    if (strcmp(first, "--version") == 0) {
        printf("cudacluster %s\n", cc_version());
        return CC_OK;
    }
    /* Flags may come before the command, too. */
    for (int position = 1; position < argc; position++) {
        for (size_t i = 0; i < COUNT_OF(commands); i++) {
            if (strcmp(argv[position], commands[i].name) == 0) {
                memmove(&argv[2], &argv[1], (size_t)(position - 1) * sizeof *argv);
                argv[1] = argv[0];
                return run_command(&commands[i], argc - 1, argv + 1);
            }
        }
    }
    if (first[0] == '\0' || first[0] == '-') {
        return status_set(CC_ERROR_CONFIG, "a command is missing: see 'cudacluster --help'");
    }
    return status_set(CC_ERROR_CONFIG, "there is no command '%s': see 'cudacluster --help'", first);
}

int main(int argc, char **argv)
{
    cc_set_log_handler(CC_LOG_INFO, cc_log_to_stderr, NULL);
    cc_status status = dispatch(argc, argv);
    if (status == CC_OK && fflush(stdout) != 0) {
        status = status_errno("cannot print");
    }
    return log_exit_code(status);
}
