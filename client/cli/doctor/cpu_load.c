/* Measures the CPUs' load from two readings of /proc/stat. */
#include "client/cli/doctor/cpu_load.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/macros.h"
#include "common/base/text.h"
#include "worker/launcher/plan/binding.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* The kernel counts in hundredths of a second. */
#define WATCH_SPAN (200 * MILLISECOND)

/* These are the counts on a CPU's line in /proc/stat. Any later ones are parts of the first two. */
enum { USER, NICE, SYSTEM, IDLE, IO_WAIT, INTERRUPTS, SOFT_INTERRUPTS, STOLEN, N_COUNTS };

struct ticks {
    double busy;
    double all;
};

static void add_line(char *line, hwloc_const_bitmap_t cpus, struct ticks *ticks)
{
    if (!text_starts_with(line, "cpu") || !isdigit((unsigned char)line[3]) ||
        !hwloc_bitmap_isset(cpus, (unsigned)strtoul(line + 3, &line, 10))) {
        return;
    }
    for (int i = 0; i < N_COUNTS; i++) {
        double count = (double)strtoull(line, &line, 10);
        ticks->all += count;
        ticks->busy += i != IDLE && i != IO_WAIT ? count : 0;
    }
}

static cc_status read_ticks(hwloc_const_bitmap_t cpus, struct ticks *ticks)
{
    char *text;
    size_t size;
    TRY(file_read("/proc/stat", 16 * MIB, &text, &size));
    for (char *rest = text; rest != NULL;) {
        add_line(strsep(&rest, "\n"), cpus, ticks);
    }
    free(text);
    return CC_OK;
}

static cc_status watch(hwloc_bitmap_t cpus, struct ticks *before, struct ticks *after)
{
    TRY(binding_get_cpus(cpus));
    TRY(read_ticks(cpus, before));
    nanosleep(&(struct timespec){.tv_nsec = WATCH_SPAN}, NULL);
    return read_ticks(cpus, after);
}

double cpu_load_measure(void)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    struct ticks before = {0};
    struct ticks after = {0};
    bool is_known = cpus != NULL && watch(cpus, &before, &after) == CC_OK && after.all > before.all;
    hwloc_bitmap_free(cpus);
    return is_known ? (after.busy - before.busy) / (after.all - before.all) : -1;
}
