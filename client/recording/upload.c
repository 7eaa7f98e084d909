/* Uploads a recording in the same way as a plugin, with a function for each segment. A launch is
 * then made of ordinary tasks. The scheduler keeps the upload, and the plugins that its steps use,
 * for as long as those tasks may run again, and gives it to the workers that join. */
#include "client/recording/upload.h"

#include "client/api/task_spec.h"
#include "client/recording/segments.h"
#include "client/state/outbox.h"
#include "client/state/requests.h"
#include "common/base/array.h"
#include "common/protocol/recording_image.h"

#include <stdlib.h>

/* The scheduler never forgets a function's name, so the numbers in the names are used again. */
static struct {
    pthread_mutex_t lock;
    struct id_map taken;
} numbers = {PTHREAD_MUTEX_INITIALIZER};

static cc_status take_number(cc_recording *recording)
{
    pthread_mutex_lock(&numbers.lock);
    size_t number = 1;
    while (id_map_get(&numbers.taken, number) != NULL) {
        number++;
    }
    cc_status status = id_map_put(&numbers.taken, number, &numbers);
    pthread_mutex_unlock(&numbers.lock);
    recording->upload = status == CC_OK ? number : 0;
    return status;
}

void recording_drop_upload(cc_recording *recording)
{
    if (recording->upload == 0) {
        return;
    }
    struct recording_name name = recording_upload_name(recording);
    outbox_lock_and_post(recording->client,
                         message_content(MESSAGE_DROP_PLUGIN, 0, bytes_of_text(name.text)));
    pthread_mutex_lock(&numbers.lock);
    id_map_remove(&numbers.taken, recording->upload);
    pthread_mutex_unlock(&numbers.lock);
    recording->upload = 0;
}

static cc_status ask_for_functions(const cc_recording *recording, struct blob **reply)
{
    struct batch names = {0};
    cc_status status = CC_OK;
    for (size_t i = 0; status == CC_OK && i < recording->n_steps; i++) {
        const char *name = recording->steps[i].task.function;
        size_t size = strlen(name) + 1;
        status = array_reserve(&names.data, &names.capacity, names.size + size);
        if (status == CC_OK) {
            memcpy(names.data + names.size, name, size);
            names.size += size;
        }
    }
    if (status == CC_OK) {
        struct message request = message_content(MESSAGE_FIND_FUNCTIONS, 0, batch_bytes(&names));
        status = requests_ask(recording->client, request, CLOCK_NEVER, reply);
    }
    free(names.data);
    return status;
}

/* The client that tasks share finds functions in the plugins of whichever task submits, so none of
 * its steps can be bound beforehand. */
cc_status recording_find_functions(cc_recording *recording, uint64_t *memory_limit)
{
    *memory_limit = 0;
    if (recording->client->shared_by != NULL) {
        return CC_OK;
    }
    struct blob *reply = NULL;
    TRY(ask_for_functions(recording, &reply));
    const size_t size = sizeof(struct found_function);
    bool is_whole = blob_bytes(reply).size == sizeof *memory_limit + recording->n_steps * size;
    if (is_whole) {
        const char *bytes = blob_bytes(reply).data;
        memcpy(memory_limit, bytes, sizeof *memory_limit);
        for (size_t i = 0; i < recording->n_steps; i++) {
            memcpy(&recording->steps[i].found, bytes + sizeof *memory_limit + i * size, size);
        }
    }
    blob_release(reply);
    return is_whole ? CC_OK : status_set(CC_ERROR_PROTOCOL, "the scheduler's reply is malformed");
}

struct writer {
    const cc_recording *recording;
    struct batch image;
    uint64_t *numbers;    /* For each value, this has its number in the segment being written. */
    struct indices list;  /* This is room for one field. */
    struct indices other; /* And this for another. */
    struct indices needs;
};

static struct numbers numbers_of(const struct indices *indices)
{
    return (struct numbers){indices->items, indices->count};
}

static cc_status list_numbers(struct writer *writer, const uint64_t *values, size_t count)
{
    writer->list.count = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(indices_add(&writer->list, writer->numbers[values[i]]));
    }
    return CC_OK;
}

static cc_status note_need(struct writer *writer, uint64_t plugin)
{
    bool is_known = plugin == 0;
    for (size_t i = 0; i < writer->needs.count; i++) {
        is_known |= writer->needs.items[i] == plugin;
    }
    return is_known ? CC_OK : indices_add(&writer->needs, plugin);
}

static cc_status write_step(struct writer *writer, size_t index)
{
    const struct step *step = &writer->recording->steps[index];
    struct task_spec spec;
    TRY(task_spec_read(&spec, &step->task, (struct task_additions){0}));
    TRY(list_numbers(writer, step->task.inputs, step->task.n_inputs));
    TRY(note_need(writer, step->found.plugin));
    writer->other.count = 0;
    for (size_t i = 0; i < step->task.n_outputs; i++) {
        TRY(indices_add(&writer->other, writer->recording->values[step->first_output + i].size));
    }
    const struct message_submit *submit = &spec.message.submit;
    const struct recorded_step recorded = {.number = index,
                                           .plugin = step->found.plugin,
                                           .function = submit->function,
                                           .args = submit->args,
                                           .extras = submit->extras,
                                           .inputs = numbers_of(&writer->list),
                                           .output_sizes = numbers_of(&writer->other)};
    return recording_image_add_step(&writer->image, &recorded);
}

static cc_status write_segment(struct writer *writer, size_t index)
{
    const cc_recording *recording = writer->recording;
    const struct segment *segment = &recording->segments[index];
    size_t n_values = 0;
    writer->other.count = 0;
    for (size_t i = 0; i < segment->inputs.count; i++) {
        writer->numbers[segment->inputs.items[i]] = n_values++;
        TRY(indices_add(&writer->other, recording->values[segment->inputs.items[i]].size));
    }
    for (size_t position = 0; position < segment->steps.count; position++) {
        const struct step *step = &recording->steps[segment->steps.items[position]];
        for (size_t i = 0; i < step->task.n_outputs; i++) {
            writer->numbers[step->first_output + i] = n_values++;
        }
    }
    TRY(list_numbers(writer, segment->outputs.items, segment->outputs.count));
    struct recording_name name = recording_segment_name(recording, index);
    const struct recorded_segment recorded = {bytes_of_text(name.text), numbers_of(&writer->other),
                                              numbers_of(&writer->list), segment->steps.count};
    TRY(recording_image_add_segment(&writer->image, &recorded));
    for (size_t position = 0; position < segment->steps.count; position++) {
        TRY(write_step(writer, segment->steps.items[position]));
    }
    return CC_OK;
}

static cc_status write_and_send(struct writer *writer)
{
    const cc_recording *recording = writer->recording;
    for (size_t i = 0; i < recording->n_segments; i++) {
        TRY(recording->segments[i].steps.count > 1 ? write_segment(writer, i) : CC_OK);
    }
    if (writer->image.size > MAX_PLUGIN_SIZE) {
        return status_set(CC_ERROR_ARGUMENT, "the steps take %zu bytes; the limit is %zu",
                          writer->image.size, MAX_PLUGIN_SIZE);
    }
    struct recording_name name = recording_upload_name(recording);
    struct message_plugin upload = {0, bytes_of_text(name.text), batch_bytes(&writer->image),
                                    numbers_of(&writer->needs)};
    return requests_ask(recording->client, (struct message){MESSAGE_PLUGIN, .plugin = upload},
                        CLOCK_NEVER, NULL);
}

cc_status recording_upload(cc_recording *recording)
{
    if (recording->n_segments == recording->n_steps) {
        return CC_OK;
    }
    TRY(take_number(recording));
    struct writer writer = {recording, .numbers = calloc(recording->n_values, sizeof(uint64_t))};
    cc_status status = writer.numbers != NULL ? write_and_send(&writer) : status_no_memory();
    free(writer.image.data);
    free(writer.numbers);
    free(writer.list.items);
    free(writer.other.items);
    free(writer.needs.items);
    return status;
}
