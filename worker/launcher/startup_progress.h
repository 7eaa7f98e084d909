/* One line on the terminal that says how far the workers' start has come. */
#pragma once

#include "worker/launcher/supervisor.h"

/* The line must never wrap, since a carriage return goes back only within a row. */
struct startup_progress {
    char shown[80];
};

/* Draws the line if it has changed, and erases it when the start is over. */
void startup_progress_update(struct startup_progress *progress,
                             const struct supervisor *supervisor);

/* Erases the line, so that a log message can be written. */
void startup_progress_erase(struct startup_progress *progress);
