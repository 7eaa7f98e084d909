/* Counts the workers in each phase of their start, and draws the counts on standard error. */
#include "worker/launcher/startup_progress.h"

#include "common/base/file.h"
#include "common/base/text.h"

#include <string.h>
#include <unistd.h>

#define ERASE_TO_END "\033[K"

/* The cursor goes back to the margin, so that other threads' lines start there. */
static void draw(struct startup_progress *progress, const char *line)
{
    if (strcmp(line, progress->shown) != 0) {
        text_copy(progress->shown, sizeof progress->shown, line);
        char output[sizeof progress->shown + sizeof ERASE_TO_END] = "";
        text_append(output, sizeof output, "%s" ERASE_TO_END "\r", line);
        file_write(STDERR_FILENO, output, strlen(output));
    }
}

static void describe(const struct supervisor *supervisor, char *line, size_t size)
{
    size_t n_ready = 0;
    size_t n_wanted = 0;
    size_t in_phase[PHASE_COUNT + 1] = {0};
    for (size_t i = 0; i < supervisor->count; i++) {
        const struct slot *slot = &supervisor->slots[i];
        n_wanted += !slot->is_retired;
        n_ready += !slot->is_retired && slot->has_registered;
        in_phase[phase_first_open(&slot->phases)] += slot->state == SLOT_STARTING;
    }
    text_append(line, size, "starting workers: %zu of %zu ready", n_ready, n_wanted);
    for (enum phase phase = PHASE_EXEC; phase < PHASE_COUNT; phase++) {
        if (in_phase[phase] > 0) {
            const char *name = phase == PHASE_REGISTERED ? "registration" : phase_name(phase);
            text_append(line, size, ", %zu in %s", in_phase[phase], name);
        }
    }
}

void startup_progress_update(struct startup_progress *progress, const struct supervisor *supervisor)
{
    char line[sizeof progress->shown] = "";
    if (supervisor_state(supervisor) == LAUNCHER_STARTING) {
        describe(supervisor, line, sizeof line);
    }
    draw(progress, line);
}

void startup_progress_erase(struct startup_progress *progress)
{
    draw(progress, "");
}
