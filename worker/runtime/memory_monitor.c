/* Reads the process's resident size, and takes RAM from objects as unmanaged memory grows. */
#include "worker/runtime/memory_monitor.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/os/cgroup.h"
#include "common/os/ram.h"
#include "config/derived.h"

#include <malloc.h>

/* A busy worker reads often, so that memory is ascribed to the task that took it. */
#define READING_INTERVAL (20 * MILLISECOND)
#define LONGEST_SLEEP (100 * MILLISECOND)
#define RELEASE_INTERVAL (100 * MILLISECOND)

/* So much of what the process held at its start is the worker's overhead, and does not count. */
#define LARGEST_OVERHEAD (192 * MIB)

/* Objects always keep this much, so a smaller limit only says where they start to spill. */
#define LEAST_ROOM (64 * MIB)

/* Spilling starts when the process is past its limit by 1/SLACK_SHARE of it. */
enum { SLACK_SHARE = 16 };

/* The machine is short of memory when less than 1/SHORTAGE_SHARE of it is left. */
enum { SHORTAGE_SHARE = 16 };

static uint64_t minus(uint64_t bytes, uint64_t taken)
{
    return bytes - MIN(taken, bytes);
}

static uint64_t object_bytes(const struct worker_runtime *worker)
{
    struct message_memory memory = worker_core_memory(worker->core);
    return worker->plan.ram.tier == TIER_HOST ? memory.host_bytes : memory.device_bytes;
}

/* Returns what the process holds, less the worker's overhead. */
static uint64_t counted(const struct memory_monitor *monitor, uint64_t process)
{
    return minus(process, MIN(monitor->at_start, LARGEST_OVERHEAD));
}

static uint64_t room_left(const struct worker_runtime *worker, uint64_t process)
{
    uint64_t limit = worker->plan.ram.limit;
    uint64_t others = minus(counted(&worker->monitor, process), object_bytes(worker));
    return MAX(minus(limit, others), MIN(limit, LEAST_ROOM));
}

static void set_room(struct worker_runtime *worker, uint64_t room)
{
    worker->monitor.room = room;
    tiers_set_ram_limit(worker->tiers, room);
    worker_core_set_room(worker->core, worker->plan.ram.tier, room);
}

/* Gives free pages back to the kernel. Returns the most RAM that the tiers still hold. */
static uint64_t release_free_memory(struct worker_runtime *worker)
{
    struct memory_monitor *monitor = &worker->monitor;
    if (monitor->unmanaged > monitor->after_trim + worker->plan.ram.limit / SLACK_SHARE) {
        malloc_trim(0);
        monitor->after_trim = monitor->unmanaged;
    }
    return tiers_release_ram(worker->tiers, worker_core_has_transfers(worker->core)) +
           worker_core_value_bytes(worker->core, worker->plan.ram.tier);
}

static void make_room(struct worker_runtime *worker)
{
    struct memory_monitor *monitor = &worker->monitor;
    uint64_t limit = worker->plan.ram.limit;
    release_free_memory(worker);
    uint64_t process = ram_of_process();
    set_room(worker, room_left(worker, process));
    uint64_t others = minus(process, object_bytes(worker));
    if (others > limit && !monitor->has_warned) {
        monitor->has_warned = true;
        log_warning("worker %s holds %s that cannot be spilled, and memory_limit is %s",
                    worker->options.name, text_bytes(others).text, text_bytes(limit).text);
    }
}

static bool is_machine_short(const struct memory_plan *plan)
{
    uint64_t in_machine = ram_available("");
    uint64_t in_cgroup = cgroup_memory_available("");
    return MIN(in_machine, in_cgroup) < plan->ram.total / SHORTAGE_SHARE;
}

/* A task that ran alone and took more than the limit by itself fails. Otherwise earlier tasks may
 * have left the memory behind, so the scheduler runs those in flight again, one at a time. */
static cc_status give_up(struct worker_runtime *worker, uint64_t unmanaged)
{
    const struct memory_monitor *monitor = &worker->monitor;
    const struct ram_plan *ram = &worker->plan.ram;
    uint64_t taken = minus(unmanaged, monitor->before_lone);
    const char *shortage = ram->is_automatic ? ", on a machine that is running out of memory" : "";
    if (monitor->lone_task != 0 && taken > ram->limit + ram->margin / 2) {
        status_format("it allocated %s of host memory, and memory_limit is %s%s",
                      text_bytes(taken).text, text_bytes(ram->limit).text, shortage);
        worker_core_fail_lone_job(worker->core, CC_ERROR_MEMORY);
        return CC_ERROR_MEMORY;
    }
    status_format("its tasks have allocated %s of host memory, and memory_limit is %s%s",
                  text_bytes(unmanaged).text, text_bytes(ram->limit).text, shortage);
    worker_core_abandon_jobs(worker->core, CC_ERROR_MEMORY);
    return CC_ERROR_MEMORY;
}

/* Managed memory that lies in RAM may be counted as the process's own. */
static uint64_t unmanaged_beside(const struct worker_runtime *worker, uint64_t process,
                                 uint64_t in_tiers)
{
    uint64_t migratable = worker->plan.is_managed ? tiers_pool_usage(worker->tiers).reserved : 0;
    uint64_t arriving = worker_core_counts(worker->core).arriving_bytes;
    return minus(process, worker->monitor.at_start + in_tiers + migratable + arriving);
}

/* An idle worker stays: it does not grow, and its results can still be fetched. */
static cc_status check_ceiling(struct worker_runtime *worker)
{
    const struct ram_plan *ram = &worker->plan.ram;
    uint64_t ceiling = ram->limit + ram->margin;
    if (worker->monitor.unmanaged <= ceiling || !runtime_is_busy(worker) ||
        (ram->is_automatic && !is_machine_short(&worker->plan))) {
        return CC_OK;
    }
    worker->monitor.after_trim = 0;
    uint64_t in_tiers = release_free_memory(worker);
    uint64_t unmanaged = unmanaged_beside(worker, ram_of_process(), in_tiers);
    return unmanaged > ceiling ? give_up(worker, unmanaged) : CC_OK;
}

static void note_reading(struct worker_runtime *worker, uint64_t process)
{
    struct memory_monitor *monitor = &worker->monitor;
    uint64_t lone_task = worker_core_lone_job(worker->core);
    if (lone_task != monitor->lone_task) {
        monitor->lone_task = lone_task;
        monitor->before_lone = monitor->unmanaged;
    }
    monitor->unmanaged = unmanaged_beside(worker, process, object_bytes(worker));
    monitor->after_trim = MIN(monitor->after_trim, monitor->unmanaged);
    uint64_t limit = worker->plan.ram.limit;
    monitor->is_over_limit =
        limit > LEAST_ROOM && counted(monitor, process) > limit + limit / SLACK_SHARE;
}

void memory_monitor_start(struct worker_runtime *worker)
{
    uint64_t process = ram_of_process();
    worker->monitor = (struct memory_monitor){
        .is_on = process != 0 && worker->plan.ram.limit != CONFIG_NO_LIMIT,
        .at_start = process,
        .room = worker->plan.ram.limit,
    };
}

cc_status memory_monitor_check(struct worker_runtime *worker, int64_t now)
{
    struct memory_monitor *monitor = &worker->monitor;
    if (!memory_monitor_is_due(monitor, now) || worker->n_executors == 0) {
        return CC_OK;
    }
    monitor->next_reading = now + READING_INTERVAL;
    uint64_t process = ram_of_process();
    if (process == 0) {
        return CC_OK;
    }
    note_reading(worker, process);
    TRY(check_ceiling(worker));
    if (monitor->is_over_limit && now >= monitor->next_release) {
        make_room(worker);
        monitor->next_release = clock_now() + RELEASE_INTERVAL;
    } else if (room_left(worker, process) > monitor->room) {
        set_room(worker, room_left(worker, process));
    }
    return CC_OK;
}

int64_t memory_monitor_longest_sleep(const struct worker_runtime *worker)
{
    const struct memory_monitor *monitor = &worker->monitor;
    bool may_change = monitor->is_over_limit || runtime_is_busy(worker);
    return monitor->is_on && may_change ? LONGEST_SLEEP : CLOCK_NEVER;
}
