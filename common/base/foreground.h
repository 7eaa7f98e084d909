/* For the main thread of our own programs; the library never calls it. */
#ifndef BASE_FOREGROUND_H
#define BASE_FOREGROUND_H

#include "status.h"

#include <stdbool.h>

/* Takes over SIGINT, SIGTERM and SIGHUP, and writes the pid file if that is not NULL. */
cc_status foreground_enter(const char *pid_file);
void foreground_leave(const char *pid_file);

/* Sleeps until foreground_wake() has been called. False once one of those signals has come. */
bool foreground_sleep(void);

/* From any thread. It has this form to serve as a callback. */
void foreground_wake(void *unused);

/* Logs a failure, and returns the exit code for the status. */
int foreground_report(cc_status status);

#endif
