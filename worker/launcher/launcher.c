#include "launcher.h"

#include "crew.h"
#include "gpu_survey.h"
#include "log.h"
#include "text.h"
#include "thread.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

struct launcher {
    struct launcher_options options;
    struct gpu_survey *survey; /* NULL if no GPU is wanted, or none was found */
    struct plan plan;
    struct crew *crew; /* NULL until the thread runs */
    pthread_t thread;

    /* What the thread shows to others. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    enum launcher_state state;
    struct failure failure;
    struct phase_times *phases;
    bool expects_exits;
};

static bool wants_gpus(const cc_config *config)
{
    return config->device != CONFIG_DEVICE_HOST && config->n_workers != 0;
}

static cc_status await_gpus(struct gpu_survey *survey, struct gpu_inventory *inventory)
{
    TRY(gpu_survey_wait(survey, inventory));
    if (inventory->count > 0) {
        log_info("found %zu GPU%s in %.3f s, with a driver for CUDA %d.%d", inventory->count,
                 inventory->count == 1 ? "" : "s", clock_seconds(inventory->span),
                 inventory->driver_version / 1000, inventory->driver_version % 1000 / 10);
    }
    return CC_OK;
}

/* The GPUs come from `survey`, or else from the file. The driver starts while the topology loads.
 */
static cc_status make_plan(const cc_config *config, struct gpu_survey *survey,
                           const char *topology_file, const char *name_prefix, struct plan *plan)
{
    if (config->n_workers == 0 && topology_file == NULL) {
        return CC_OK;
    }
    struct topology *topology;
    TRY(topology_load(topology_file, &topology));
    struct gpu_inventory *inventory = calloc(1, sizeof *inventory);
    cc_status status = inventory != NULL ? CC_OK : status_no_memory();
    if (status == CC_OK && wants_gpus(config)) {
        status = survey != NULL ? await_gpus(survey, inventory)
                                : gpu_inventory_from_topology(config, topology, inventory);
    }
    if (status == CC_OK && config->n_workers != 0) {
        status = plan_make(&(struct plan_input){config, topology, inventory, name_prefix}, plan);
    }
    free(inventory);
    topology_destroy(topology);
    return status;
}

cc_status launcher_describe_plan(const cc_config *config, const char *topology_file, json_t **plan)
{
    struct gpu_survey *survey = NULL;
    if (topology_file == NULL && wants_gpus(config)) {
        TRY(gpu_survey_begin(config, &survey));
    }
    struct plan made = {0};
    cc_status status = make_plan(config, survey, topology_file, "", &made);
    if (status == CC_OK) {
        *plan = plan_to_json(&made);
        status = *plan != NULL ? CC_OK : status_no_memory();
    }
    plan_clear(&made);
    gpu_survey_destroy(survey);
    return status;
}

cc_status launcher_create(const struct launcher_options *options, struct launcher **launcher)
{
    struct launcher *created = calloc(1, sizeof *created);
    if (created == NULL) {
        return status_no_memory();
    }
    created->options = *options;
    pthread_mutex_init(&created->lock, NULL);
    condition_init(&created->changed);
    if (wants_gpus(options->config)) {
        cc_status status = gpu_survey_begin(options->config, &created->survey);
        if (status != CC_OK) {
            launcher_destroy(created);
            return status;
        }
        gpu_survey_heed(created->survey, options->is_cancelled, options->context);
    }
    *launcher = created;
    return CC_OK;
}

static void publish(struct launcher *launcher, const struct supervisor *supervisor)
{
    enum launcher_state state = supervisor_state(supervisor);
    pthread_mutex_lock(&launcher->lock);
    for (size_t i = 0; i < supervisor->count; i++) {
        if (supervisor->slots[i].phases.of[PHASE_REGISTERED].has_ended) {
            launcher->phases[i] = supervisor->slots[i].phases;
        }
    }
    /* The owner of a launcher that is being destroyed has no more use for news. */
    bool has_changed = state != launcher->state && !supervisor->is_stopping;
    if (has_changed) {
        launcher->state = state;
        launcher->failure = supervisor->failure;
        pthread_cond_broadcast(&launcher->changed);
    }
    pthread_mutex_unlock(&launcher->lock);
    if (has_changed && launcher->options.on_change != NULL) {
        launcher->options.on_change(launcher->options.context);
    }
}

static void *supervise(void *argument)
{
    struct launcher *launcher = argument;
    for (;;) {
        const struct supervisor *supervisor = crew_work(launcher->crew);
        publish(launcher, supervisor);
        if (supervisor_is_done(supervisor)) {
            return NULL;
        }
        crew_sleep(launcher->crew);
    }
}

/* A scheduler has one launcher of its own, and any number that join it: from one machine, and from
 * containers that share a host name and process id. */
static void make_name_prefix(const struct launcher_target *target, char *prefix, size_t size)
{
    prefix[0] = '\0';
    if (target->is_own) {
        return;
    }
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    uint32_t tag;
    if (getrandom(&tag, sizeof tag, GRND_NONBLOCK) != sizeof tag) {
        tag = (uint32_t)clock_now();
    }
    text_append(prefix, size, "%.*s-%06x-", (int)strcspn(host, "."), host, tag & 0xffffff);
}

static cc_status start_thread(struct launcher *launcher, const struct launcher_target *target)
{
    struct crew *crew;
    TRY(crew_create(&launcher->options, target, &launcher->plan, &crew));
    pthread_mutex_lock(&launcher->lock);
    if (launcher->expects_exits) {
        crew_expect_exits(crew);
    }
    launcher->crew = crew;
    cc_status status = thread_start(&launcher->thread, "cc-launcher", supervise, launcher);
    if (status != CC_OK) {
        launcher->crew = NULL;
        crew_destroy(crew);
    }
    pthread_mutex_unlock(&launcher->lock);
    return status;
}

static cc_status start(struct launcher *launcher, const struct launcher_target *target)
{
    struct plan *plan = &launcher->plan;
    char name_prefix[HOST_NAME_MAX + 16];
    make_name_prefix(target, name_prefix, sizeof name_prefix);
    TRY(make_plan(launcher->options.config, launcher->survey, NULL, name_prefix, plan));
    if (plan->count > 0 && plan->workers[0].gpu < 0) {
        gpu_survey_destroy(launcher->survey);
        launcher->survey = NULL;
    }
    launcher->phases = calloc(plan->count + 1, sizeof *launcher->phases);
    return launcher->phases != NULL ? start_thread(launcher, target) : status_no_memory();
}

cc_status launcher_start(struct launcher *launcher, const struct launcher_target *target)
{
    cc_status status = start(launcher, target);
    if (status != CC_OK) {
        pthread_mutex_lock(&launcher->lock);
        launcher->state = LAUNCHER_FAILED;
        failure_capture(&launcher->failure, status);
        pthread_cond_broadcast(&launcher->changed);
        pthread_mutex_unlock(&launcher->lock);
    }
    return status;
}

size_t launcher_worker_count(const struct launcher *launcher)
{
    return launcher->plan.count;
}

enum launcher_state launcher_state(struct launcher *launcher, struct failure *failure)
{
    pthread_mutex_lock(&launcher->lock);
    enum launcher_state state = launcher->state;
    if (state == LAUNCHER_FAILED && failure != NULL) {
        *failure = launcher->failure;
    }
    pthread_mutex_unlock(&launcher->lock);
    return state;
}

cc_status launcher_wait(struct launcher *launcher)
{
    pthread_mutex_lock(&launcher->lock);
    while (launcher->state == LAUNCHER_STARTING) {
        pthread_cond_wait(&launcher->changed, &launcher->lock);
    }
    cc_status status = failure_raise(&launcher->failure);
    pthread_mutex_unlock(&launcher->lock);
    return status;
}

void launcher_phase_times(struct launcher *launcher, size_t worker, struct phase_times *times)
{
    pthread_mutex_lock(&launcher->lock);
    *times = launcher->phases[worker];
    pthread_mutex_unlock(&launcher->lock);
}

void launcher_expect_exits(struct launcher *launcher)
{
    pthread_mutex_lock(&launcher->lock);
    launcher->expects_exits = true;
    if (launcher->crew != NULL) {
        crew_expect_exits(launcher->crew);
    }
    pthread_mutex_unlock(&launcher->lock);
}

void launcher_destroy(struct launcher *launcher)
{
    if (launcher == NULL) {
        return;
    }
    gpu_survey_cancel(launcher->survey);
    if (launcher->crew != NULL) {
        crew_stop(launcher->crew);
        pthread_join(launcher->thread, NULL);
        crew_destroy(launcher->crew);
    }
    gpu_survey_destroy(launcher->survey);
    plan_clear(&launcher->plan);
    free(launcher->phases);
    pthread_cond_destroy(&launcher->changed);
    pthread_mutex_destroy(&launcher->lock);
    free(launcher);
}
