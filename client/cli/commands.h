/* The commands of `cudacluster`. Each reads its own command line, which starts with its name. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "status.h"

#include <jansson.h>

cc_status command_status(int argc, char **argv);
cc_status command_wait(int argc, char **argv);
cc_status command_shutdown(int argc, char **argv);

/* Prints a cluster's status for people to read. */
void status_table_print(const json_t *status);

#endif
