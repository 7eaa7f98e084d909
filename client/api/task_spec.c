/* Checks each field of a cc_task, and fills in the SUBMIT message. */
#include "client/api/task_spec.h"

#include "common/base/clock.h"
#include "common/base/sized.h"
#include "config/ascii.h"
#include "config/quantity.h"

#include <cudacluster/share.h>

_Static_assert(sizeof(size_t) == sizeof(uint64_t) && CC_SIZE_LATER == SIZE_UNKNOWN,
               "sizes go on the wire as they are");
_Static_assert(sizeof(struct task_extras) == 10 * sizeof(uint32_t) + 2 * sizeof(uint64_t),
               "extras have no padding, so they can be compared and sent as bytes");

/* No memory is this large, and sums of such sizes do not overflow. */
#define MAX_OBJECT_SIZE ((size_t)1 << 47)

#define refuse(...) status_set(CC_ERROR_ARGUMENT, __VA_ARGS__)

static cc_status check_array(const void *array, size_t count, size_t limit, const char *name)
{
    if (count > limit) {
        return refuse("a task's '%s' has length %zu; the limit is %zu", name, count, limit);
    }
    if (count != 0 && array == NULL) {
        return refuse("a task's '%s' is NULL, but has length %zu", name, count);
    }
    return CC_OK;
}

cc_status task_spec_check_size(size_t size, const char *what)
{
    return size <= MAX_OBJECT_SIZE || size == CC_SIZE_LATER
               ? CC_OK
               : refuse("no memory holds %s of %zu bytes", what, size);
}

static cc_status find_output_sizes(const cc_task *task, struct numbers *sizes)
{
    if (task->output_sizes == NULL && task->n_outputs <= 1) {
        *sizes = (struct numbers){&task->output_size, 1};
    } else if (task->output_size != 0 || task->n_outputs == 0) {
        return refuse("a task takes either output_size, or output_sizes with n_outputs");
    } else {
        TRY(check_array(task->output_sizes, task->n_outputs, CC_MAX_OUTPUTS, "output_sizes"));
        *sizes = (struct numbers){task->output_sizes, task->n_outputs};
    }
    for (size_t i = 0; i < sizes->count; i++) {
        TRY(task_spec_check_size(numbers_get(*sizes, i), "an output"));
    }
    return CC_OK;
}

static cc_status add_resource(char resources[RESOURCES_TEXT_SIZE], struct bytes item)
{
    char digits[64] = "";
    const char *equals = memchr(item.data, '=', item.size);
    struct bytes name = {item.data,
                         equals != NULL ? (size_t)(equals - (const char *)item.data) : 0};
    if (name.size == 0 || item.size - name.size > sizeof digits) {
        return refuse("'%.*s' is not NAME=AMOUNT", BYTES_FORMAT(item));
    }
    memcpy(digits, equals + 1, item.size - name.size - 1);
    double amount;
    TRY(quantity_parse_number(digits, &amount));
    return resources_add(resources, name, amount);
}

/* Reads a task's resources, which have the syntax of the `resources` option. */
static cc_status read_resources(const char *text, char resources[RESOURCES_TEXT_SIZE])
{
    static const char separators[] = "," ASCII_SPACES;
    resources[0] = '\0';
    while (text != NULL && *(text += strspn(text, separators)) != '\0') {
        struct bytes item = {text, strcspn(text, separators)};
        if (add_resource(resources, item) != CC_OK) {
            return status_wrap(CC_ERROR_ARGUMENT, "a task's 'resources'");
        }
        text += item.size;
    }
    return CC_OK;
}

static cc_status check_options(const cc_task *task)
{
    if ((task->flags &
         ~(unsigned)(CC_TASK_CONSUME | CC_TASK_CANCEL_IF_UNUSED | CC_TASK_IMMEDIATE |
                     CC_TASK_IN_ORDER | CC_TASK_PREFER_WORKERS | CC_TASK_STAY_WITH_INPUTS |
                     CC_TASK_TRUST_KEY | CC_TASK_SUBMIT_NO_WAIT)) != 0) {
        return refuse("a task's 'flags' are %#x, of which some are unknown", task->flags);
    }
    if (task->priority > CC_MAX_PRIORITY || task->priority < -CC_MAX_PRIORITY) {
        return refuse("a task's 'priority' is %d, not between -%d and %d", task->priority,
                      CC_MAX_PRIORITY, CC_MAX_PRIORITY);
    }
    if ((unsigned)task->device > CC_DEVICE_CUDA) {
        return refuse("a task's 'device' is %d, which is no cc_device", (int)task->device);
    }
    if (!(task->deadline >= 0) && task->deadline != CC_FOREVER) {
        return refuse("a task's 'deadline' is %g, which is no number of seconds", task->deadline);
    }
    if (task->actor != 0 && task->retries != 0) {
        return refuse("a task with an 'actor' takes no 'retries'");
    }
    if (task->actor != 0 && (task->n_workers != 0 || task->device != 0)) {
        return refuse(
            "a task with an 'actor' runs on its worker: it takes no 'workers' or 'device'");
    }
    return CC_OK;
}

static cc_status check_consuming(const struct task_spec *spec)
{
    size_t n_inputs = task_spec_n_inputs(spec);
    if (n_inputs == 0) {
        return refuse("CC_TASK_CONSUME needs an input");
    }
    if (spec->task.retries != 0) {
        return refuse(
            "CC_TASK_CONSUME excludes 'retries': a failed call may have changed its input");
    }
    if (numbers_get(spec->message.submit.output_sizes, 0) != 0) {
        return refuse(
            "with CC_TASK_CONSUME, the first output's size is the input's: leave it zero");
    }
    for (size_t i = 1; i < n_inputs; i++) {
        if (task_spec_input(spec, i) == task_spec_input(spec, 0)) {
            return refuse("the input that CC_TASK_CONSUME takes is there twice, also as input %zu",
                          i);
        }
    }
    return CC_OK;
}

static cc_status check_actor_making(const cc_task *task)
{
    if (task->output_size != 0 || task->n_outputs != 0 || task->flags != 0) {
        return refuse("the task that creates an actor has no output");
    }
    return task->actor == 0 ? CC_OK : refuse("the task that creates an actor takes no 'actor'");
}

static cc_status read_gang(struct task_spec *spec, struct task_additions additions)
{
    const cc_task *task = &spec->task;
    if (task->actor != 0 || task->key != NULL || (task->flags & CC_TASK_IMMEDIATE) != 0) {
        return refuse("a member of a gang takes no 'actor', 'key' or CC_TASK_IMMEDIATE");
    }
    spec->message.submit.gang_size = additions.gang_size;
    spec->message.submit.gang = additions.gang;
    return CC_OK;
}

/* A recalled task has these flags again. */
static const struct {
    unsigned of_task, of_extras;
} lasting_flags[] = {{CC_TASK_CANCEL_IF_UNUSED, TASK_CANCELS_IF_UNUSED},
                     {CC_TASK_IN_ORDER, TASK_IS_IN_ORDER},
                     {CC_TASK_IMMEDIATE, TASK_IS_IMMEDIATE},
                     {CC_TASK_PREFER_WORKERS, TASK_PREFERS_WORKERS},
                     {CC_TASK_STAY_WITH_INPUTS, TASK_STAYS_WITH_INPUTS}};

void task_spec_restore_options(cc_task *task, const struct task_extras *extras)
{
    task->flags = 0;
    for (size_t i = 0; i < COUNT_OF(lasting_flags); i++) {
        task->flags |= extras->flags & lasting_flags[i].of_extras ? lasting_flags[i].of_task : 0;
    }
    task->priority = extras->priority;
    task->retries = extras->retries;
    task->device = (cc_device)extras->device;
    task->shared_memory_size = extras->shared_memory_size;
    task->deadline = (double)extras->deadline / 1e9;
    memcpy(task->grid, extras->grid, sizeof task->grid);
    memcpy(task->block, extras->block, sizeof task->block);
}

static void read_extras(struct task_spec *spec, bool makes_actor)
{
    const cc_task *task = &spec->task;
    struct task_extras *extras = &spec->extras;
    *extras = (struct task_extras){.flags = (task->flags & CC_TASK_CONSUME ? TASK_CONSUMES : 0) |
                                            (makes_actor ? TASK_MAKES_ACTOR : 0) |
                                            (task->actor != 0 ? TASK_IS_METHOD : 0),
                                   .priority = (int16_t)task->priority,
                                   .retries = task->retries,
                                   .device = task->device,
                                   .shared_memory_size = task->shared_memory_size};
    for (size_t i = 0; i < COUNT_OF(lasting_flags); i++) {
        extras->flags |= task->flags & lasting_flags[i].of_task ? lasting_flags[i].of_extras : 0;
    }
    if (task->deadline > 0) {
        extras->deadline = (uint64_t)MAX(clock_span(task->deadline), 1);
    }
    memcpy(extras->grid, task->grid, sizeof extras->grid);
    memcpy(extras->block, task->block, sizeof extras->block);
    if (memcmp(extras, &(const struct task_extras){0}, sizeof *extras) != 0) {
        spec->message.submit.extras = (struct bytes){extras, sizeof *extras};
    }
}

cc_status task_spec_read_key(const char *text, const char *what, struct bytes *key)
{
    *key = bytes_of_text(text);
    if (key->size == 0 || key->size > CC_MAX_KEY_SIZE) {
        return refuse("a %s has from 1 to %d bytes, not %zu", what, CC_MAX_KEY_SIZE, key->size);
    }
    return CC_OK;
}

static cc_status read_key(struct task_spec *spec, struct task_additions additions)
{
    const cc_task *task = &spec->task;
    bool is_trusted = (task->flags & CC_TASK_TRUST_KEY) != 0;
    if (task->key == NULL) {
        return is_trusted ? refuse("CC_TASK_TRUST_KEY needs a 'key'") : CC_OK;
    }
    if (additions.makes_actor || task->actor != 0) {
        return refuse("an actor has state that changes, so it and its tasks take no 'key'");
    }
    if (additions.item != NULL || additions.worker != NULL) {
        return refuse("a 'key' names one task, so give each its own with cc_submit_many");
    }
    spec->message.submit.key_flags = is_trusted ? KEY_IS_TRUSTED : 0;
    return task_spec_read_key(task->key, "key", &spec->message.submit.key);
}

static cc_status read_fields(struct task_spec *spec)
{
    const cc_task *task = &spec->task;
    if (task->function == NULL || task->function[0] == '\0') {
        return refuse("a task's 'function' is NULL or empty");
    }
    struct message_submit *submit = &spec->message.submit;
    spec->message.type = MESSAGE_SUBMIT;
    *submit = (struct message_submit){.function = bytes_of_text(task->function),
                                      .args = {task->args, task->args_size},
                                      .workers = {task->workers, task->n_workers},
                                      .references = {task->references, task->n_references}};
    size_t n_added_inputs = (size_t)(spec->item != NULL) + (task->actor != 0);
    TRY(check_array(task->function, submit->function.size, CC_MAX_FUNCTION_NAME, "function"));
    submit->label = bytes_of_text(task->label != NULL ? task->label : "");
    TRY(check_array(task->label, submit->label.size, CC_MAX_FUNCTION_NAME, "label"));
    TRY(check_array(task->args, task->args_size, CC_MAX_ARGS_SIZE, "args"));
    TRY(check_array(task->inputs, task->n_inputs, CC_MAX_INPUTS - n_added_inputs, "inputs"));
    TRY(check_array(task->references, task->n_references, CC_MAX_INPUTS, "references"));
    TRY(check_array(task->workers, task->n_workers, UINT16_MAX, "workers"));
    TRY(read_resources(task->resources, spec->resources));
    submit->resources = bytes_of_text(spec->resources);
    return find_output_sizes(task, &submit->output_sizes);
}

cc_status task_spec_read(struct task_spec *spec, const cc_task *task,
                         struct task_additions additions)
{
    TRY(sized_read(&spec->task, sizeof spec->task, task, "cc_task"));
    spec->item = additions.item;
    if (additions.worker != NULL) {
        spec->task.workers = additions.worker;
        spec->task.n_workers = 1;
    }
    TRY(read_fields(spec));
    TRY(check_options(&spec->task));
    spec->passes_credit = additions.passes_credit;
    TRY(additions.gang_size != 0 ? read_gang(spec, additions) : CC_OK);
    TRY(read_key(spec, additions));
    TRY(additions.makes_actor ? check_actor_making(&spec->task) : CC_OK);
    read_extras(spec, additions.makes_actor);
    return task_spec_consumes(spec) ? check_consuming(spec) : CC_OK;
}

void task_spec_set_parent(struct task_spec *spec, const struct job *parent)
{
    const struct task_extras *above = parent->extras;
    struct task_extras *extras = &spec->extras;
    int priority = above->priority + 1 + extras->priority;
    extras->priority = (int16_t)MAX(MIN(priority, CC_MAX_PRIORITY), -CC_MAX_PRIORITY);
    extras->level = (uint16_t)MIN(above->level + 1, UINT16_MAX);
    spec->message.submit.extras = (struct bytes){extras, sizeof *extras};
    spec->message.submit.parent = parent->task;
    spec->message.submit.owner = parent->owner;
}
