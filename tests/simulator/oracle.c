/* The test oracle, which knows the outcome that each future may have: bytes that follow from its
 * id, or an error that a fault or the future's history explains. */
#include "tests/simulator/sim_state.h"

#include "tests/support/support.h"

/* A value repeats after this many bytes, so that it is quick to write and to compare. */
enum { PERIOD = 248 };

static struct timeline *timeline_of(const struct sim_future *future)
{
    return &future->client->node.sim->timeline;
}

void oracle_fill(void *data, size_t size, uint64_t id)
{
    uint64_t words[PERIOD / sizeof(uint64_t)];
    uint64_t state = test_random(&id);
    for (size_t i = 0; i < COUNT_OF(words) && i * sizeof *words < size; i++) {
        words[i] = test_random(&state);
    }
    bytes_copy(data, (struct bytes){words, MIN(size, sizeof words)});
    for (size_t filled = PERIOD; filled < size; filled *= 2) {
        memcpy((char *)data + filled, data, MIN(filled, size - filled));
    }
}

/* Unlike memset(), explicit_bzero() is not optimised away before a free(). */
void oracle_poison(void *data, size_t size)
{
    if (size != 0) {
        explicit_bzero(data, size);
    }
}

static bool holds_value(struct bytes value, size_t size, uint64_t id, size_t offset)
{
    char periods[2 * PERIOD];
    const char *start = periods + offset % PERIOD;
    oracle_fill(periods, offset % PERIOD + MIN(size, PERIOD), id);
    const char *data = value.data;
    return value.size == size &&
           (size == 0 || (data != NULL && memcmp(data, start, MIN(size, PERIOD)) == 0)) &&
           (size <= PERIOD || memcmp(data, data + PERIOD, size - PERIOD) == 0);
}

void oracle_check_value(const struct sim_future *future, struct bytes value, const char *reader)
{
    const struct sim_shape *shape = &future->shape;
    uint64_t id = shape->original != 0 ? shape->original : future->value_id;
    EXPECT(timeline_of(future), holds_value(value, shape->size, id, shape->original_offset),
           "%s reads wrong bytes of " ID_FORMAT " (%zu, of %zu)", reader, ID_PARTS(future->id),
           value.size, future->shape.size);
    EXPECT(timeline_of(future), !future->must_fail, "%s reads " ID_FORMAT ", which had to fail",
           reader, ID_PARTS(future->id));
}

struct bytes oracle_metadata(const struct sim_future *future, char buffer[CC_MAX_METADATA_SIZE])
{
    oracle_fill(buffer, future->shape.metadata_size, ~future->value_id);
    return (struct bytes){buffer, future->shape.metadata_size};
}

void oracle_check_metadata(const struct sim_future *future, struct bytes metadata)
{
    EXPECT(timeline_of(future),
           holds_value(metadata, future->shape.metadata_size, ~future->value_id, 0),
           ID_FORMAT " has wrong metadata (%zu bytes, of %zu)", ID_PARTS(future->id), metadata.size,
           future->shape.metadata_size);
}

static uint32_t errors_of(const struct sim_future *future)
{
    const struct sim *sim = future->client->node.sim;
    uint32_t allowed_errors = future->allowed_errors | sim->allowed_errors;
    allowed_errors |= sim->has_losses ? future->errors_after_loss | sim->errors_after_loss : 0;
    /* Beside seceded tasks no suspect is quite alone, nor is any member of a gang, so the wrong one
     * may be blamed. */
    if ((sim->has_random_deaths || sim->has_secessions || future->rests_on_gang) &&
        sim->totals.n_deaths >= sim->options.allowed_failures) {
        allowed_errors |= error_bit(CC_ERROR_LOST);
    }
    /* Once a second run of a gang has failed, there is no third for another lost output. */
    if (future->rests_on_gang && sim->has_losses && allowed_errors != 0) {
        allowed_errors |= error_bit(CC_ERROR_LOST);
    }
    return allowed_errors;
}

static bool is_done(const struct sim_future *future)
{
    return future->task == NULL || future->may_be_older || future->task->ended_at != 0;
}

void oracle_check_detached(const struct sim_future *future)
{
    EXPECT(timeline_of(future), is_done(future) || errors_of(future) != 0,
           ID_FORMAT " was detached, but its work was not done", ID_PARTS(future->id));
}

void oracle_check_outcome(const struct sim_future *future, cc_status status, struct bytes text)
{
    uint32_t allowed_errors = errors_of(future);
    /* The future's readers do not inherit this error: one that the client holds must get its
     * input. */
    if (future->is_released && future->task != NULL &&
        (future->is_alias || future->task->options.cancels_if_unused)) {
        allowed_errors |= error_bit(CC_ERROR_CANCELLED);
    }
    if (status == CC_OK) {
        EXPECT(timeline_of(future), !future->must_fail && is_done(future),
               ID_FORMAT " has finished, but its work was not done", ID_PARTS(future->id));
    } else {
        EXPECT(timeline_of(future), (allowed_errors & error_bit(status)) != 0 && text.size != 0,
               ID_FORMAT " fails without cause: %s: %.*s", ID_PARTS(future->id),
               cc_status_name(status), BYTES_FORMAT(text));
    }
}

static void inherit(struct sim_future *future, const struct sim_future *input)
{
    if (input != NULL) {
        future->allowed_errors |= input->allowed_errors;
        future->errors_after_loss |= input->errors_after_loss;
        future->must_fail |= input->must_fail && !future->may_be_older;
        future->rests_on_put |= input->rests_on_put;
        future->rests_on_gang |= input->rests_on_gang;
    }
}

void oracle_share_errors(struct sim_future *future, const struct sim_future *model)
{
    future->allowed_errors |= model->allowed_errors;
    future->allowed_errors |= model->rests_on_put ? error_bit(CC_ERROR_CANCELLED) : 0;
    future->errors_after_loss |= model->errors_after_loss;
    future->rests_on_gang |= model->rests_on_gang;
}

static void inherit_all(struct sim_future *future)
{
    const struct sim_task_options *options = &future->task->options;
    for (size_t i = 0; i < future->task->n_inputs; i++) {
        inherit(future, options->inputs[i]);
    }
    inherit(future, options->actor);
}

static bool suits(const struct sim_worker *worker, const struct sim_task_options *options)
{
    return (options->device == 0 || options->device == worker->options.device) &&
           options->n_licences <= worker->options.n_licences;
}

/* Returns whether a worker that the client knows of can run the task. */
static bool has_worker(const struct sim_client *client, const struct sim_task_options *options)
{
    const struct sim_worker *worker;
    ID_MAP_FOR_EACH (worker, &client->workers) {
        bool is_allowed = options->workers[0] == NULL;
        for (size_t i = 0; i < SIM_MAX_CHOSEN_WORKERS; i++) {
            is_allowed |= options->workers[i] == worker;
        }
        if (is_allowed && suits(worker, options)) {
            return options->function != SIM_UNKNOWN;
        }
    }
    return false;
}

size_t sim_need(const struct sim_task_options *options)
{
    /* What a failed try was given stays with the job, since work on the stream may still use it. */
    size_t n_tries = 1 + MIN(options->n_failures, options->retries);
    size_t need = 0;
    for (size_t i = 0; i < SIM_MAX_INPUTS && options->inputs[i] != NULL; i++) {
        size_t first = 0;
        while (options->inputs[first] != options->inputs[i]) {
            first++;
        }
        const struct sim_shape *shape = &options->inputs[i]->shape;
        bool may_be_copied = shape->viewed_input != 0 && !(i == 0 && options->consumes);
        need += align_up(shape->size, POOL_ALIGNMENT) * ((first == i) + may_be_copied * n_tries);
    }
    for (size_t i = 0; i < MAX(options->n_outputs, 1); i++) {
        bool is_update = i == 0 && options->consumes;
        const struct sim_shape *shape =
            is_update ? &options->inputs[0]->shape : &options->outputs[i];
        need += align_up(shape->size, POOL_ALIGNMENT) *
                (shape->is_sized_later && !is_update ? n_tries : 1);
    }
    return need + align_up(options->scratch_size, POOL_ALIGNMENT) * n_tries;
}

static uint32_t errors_explained_by_need(struct sim *sim, size_t need)
{
    sim->largest_need = MAX(sim->largest_need, need);
    return need > sim->smallest_maximum ? error_bit(CC_ERROR_MEMORY) : 0;
}

void oracle_note_worker(const struct sim_worker *worker)
{
    struct sim *sim = worker->node.sim;
    const struct sim_worker_options *options = &worker->options;
    sim->smallest_maximum = MIN(sim->smallest_maximum, options->memory_size);
    if (sim->largest_need > options->memory_size || options->disk_limit != 0) {
        sim->allowed_errors |= error_bit(CC_ERROR_MEMORY);
    }
}

void oracle_predict_put(struct sim_future *future, bool is_safe)
{
    future->rests_on_put = future->shape.size > MAX_INLINE_SIZE;
    future->errors_after_loss = is_safe ? 0 : error_bit(CC_ERROR_LOST);
    future->allowed_errors = errors_explained_by_need(future->client->node.sim,
                                                      align_up(future->shape.size, POOL_ALIGNMENT));
}

/* Returns the errors that a loss explains for this task. Any other task must be recomputed. */
static uint32_t errors_explained_by_loss(const struct sim_task_options *options)
{
    bool is_bound = options->workers[0] != NULL || options->makes_actor ||
                    options->function == SIM_UNREPEATABLE;
    bool is_restricted =
        options->workers[0] != NULL || options->device != 0 || options->n_licences != 0;
    return (is_bound ? error_bit(CC_ERROR_LOST) : 0) |
           (is_restricted ? error_bit(CC_ERROR_FUNCTION) : 0);
}

/* A task of SIM_VALUES that may go to its only immovable input must succeed. */
static bool may_miss_immovable(const struct sim_task *task)
{
    const struct sim_task_options *options = &task->options;
    bool is_free = options->function == SIM_VALUES && options->workers[0] == NULL &&
                   options->device == 0 && options->n_licences == 0 && options->actor == NULL &&
                   options->gang == NULL;
    size_t n_immovable = 0;
    for (size_t i = 0; i < task->n_inputs; i++) {
        size_t weight = i == 0 && options->consumes ? 2 : 1;
        n_immovable += options->inputs[i]->shape.is_immovable ? weight : 0;
    }
    return n_immovable > (is_free ? 1 : 0);
}

void oracle_predict_task(struct sim_task *task)
{
    const struct sim_task_options *options = &task->options;
    bool fails = options->n_failures > options->retries;
    uint32_t allowed_errors = fails || may_miss_immovable(task) ? error_bit(CC_ERROR_TASK) : 0;
    allowed_errors |= has_worker(task->outputs->client, options) ? 0 : error_bit(CC_ERROR_FUNCTION);
    allowed_errors |= options->crash != SIM_NO_CRASH ? error_bit(CC_ERROR_LOST) : 0;
    allowed_errors |= options->crash == SIM_FAULTS ? error_bit(CC_ERROR_DEVICE) : 0;
    allowed_errors |= errors_explained_by_need(task->outputs->client->node.sim, sim_need(options));
    for (size_t i = 0; i < options->n_outputs; i++) {
        task->outputs[i].allowed_errors = allowed_errors;
        task->outputs[i].must_fail =
            fails || options->function == SIM_UNKNOWN || options->crash != SIM_NO_CRASH;
        task->outputs[i].errors_after_loss = errors_explained_by_loss(options);
        inherit_all(&task->outputs[i]);
    }
}

/* What explains the failure of one member explains that of all. */
static void inherit_from_members(const struct sim_gang *gang)
{
    for (size_t rank = 0; rank < gang->size; rank++) {
        struct sim_task *task = gang->members[rank];
        for (size_t i = 0; i < task->options.n_outputs; i++) {
            for (size_t other = 0; other < gang->size; other++) {
                inherit(&task->outputs[i], gang->members[other]->outputs);
            }
        }
    }
}

/* Members that are bound to their workers may be bound to the same one. */
void oracle_predict_gang(const struct sim_gang *gang)
{
    size_t n_bound = 0;
    struct sim_future *first = gang->members[0]->outputs;
    for (size_t rank = 0; rank < gang->size; rank++) {
        const struct sim_task *task = gang->members[rank];
        n_bound += task->options.workers[0] != NULL || may_miss_immovable(task);
        first->allowed_errors |=
            task->options.function <= SIM_REDUCE ? error_bit(CC_ERROR_ARGUMENT) : 0;
    }
    first->allowed_errors |= n_bound > 1 ? error_bit(CC_ERROR_FUNCTION) : 0;
    first->rests_on_gang = true;
    inherit_from_members(gang);
}

/* A client's futures are in the order of their making, so one pass reaches all dependents. Once
 * it has shared, any of its futures may be one. Those of other clients are never affected. */
void oracle_note_cancel(struct sim_future *future)
{
    if (future->client->has_shared) {
        LIST_FOR_EACH (link, &future->client->futures) {
            CONTAINER_OF(link, struct sim_future, link)->allowed_errors |=
                error_bit(CC_ERROR_CANCELLED);
        }
        return;
    }
    future->allowed_errors |= error_bit(CC_ERROR_CANCELLED);
    for (size_t i = 0; future->task != NULL && i < future->task->options.n_outputs; i++) {
        future->task->outputs[i].allowed_errors |= error_bit(CC_ERROR_CANCELLED);
    }
    for (struct list *link = &future->link; link != &future->client->futures; link = link->next) {
        struct sim_future *later = CONTAINER_OF(link, struct sim_future, link);
        if (later->task != NULL) {
            inherit_all(later);
        }
        if (later->task != NULL && later->task->options.gang != NULL) {
            inherit_from_members(later->task->options.gang);
        }
    }
}
