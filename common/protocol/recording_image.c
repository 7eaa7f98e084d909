/* Writes and reads recordings. Each field is its size in bytes, and then those bytes. A segment's
 * first field is a fixed text, by which workers also tell a recording from other uploads. */
#include "common/protocol/recording_image.h"

#include "common/base/array.h"

#define MAGIC "ccgraph1"

static struct bytes of_number(const uint64_t *number)
{
    return (struct bytes){number, sizeof *number};
}

static struct bytes of_numbers(struct numbers numbers)
{
    return (struct bytes){numbers.data, numbers.count * sizeof(uint64_t)};
}

static cc_status write_fields(struct batch *image, const struct bytes *fields, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t size = fields[i].size;
        TRY(array_reserve(&image->data, &image->capacity, image->size + sizeof size + size));
        bytes_copy(mempcpy(image->data + image->size, &size, sizeof size), fields[i]);
        image->size += sizeof size + size;
    }
    return CC_OK;
}

cc_status recording_image_add_segment(struct batch *image, const struct recorded_segment *segment)
{
    const struct bytes fields[] = {bytes_of_text(MAGIC), segment->name,
                                   of_numbers(segment->input_sizes), of_numbers(segment->outputs),
                                   of_number(&segment->n_steps)};
    return write_fields(image, fields, COUNT_OF(fields));
}

cc_status recording_image_add_step(struct batch *image, const struct recorded_step *step)
{
    const struct bytes fields[] = {of_number(&step->number),
                                   of_number(&step->plugin),
                                   step->function,
                                   step->args,
                                   step->extras,
                                   of_numbers(step->inputs),
                                   of_numbers(step->output_sizes)};
    return write_fields(image, fields, COUNT_OF(fields));
}

static bool read_bytes(struct bytes *rest, struct bytes *field)
{
    uint64_t size;
    if (rest->size < sizeof size) {
        return false;
    }
    memcpy(&size, rest->data, sizeof size);
    if (size > rest->size - sizeof size) {
        return false;
    }
    *field = (struct bytes){(const char *)rest->data + sizeof size, size};
    *rest = (struct bytes){(const char *)field->data + size, rest->size - sizeof size - size};
    return true;
}

static bool read_numbers(struct bytes *rest, struct numbers *numbers)
{
    struct bytes field = {0};
    bool is_read = read_bytes(rest, &field);
    *numbers = (struct numbers){field.data, field.size / sizeof(uint64_t)};
    return is_read && field.size % sizeof(uint64_t) == 0;
}

static bool read_number(struct bytes *rest, uint64_t *number)
{
    struct numbers numbers;
    bool is_read = read_numbers(rest, &numbers) && numbers.count == 1;
    *number = is_read ? numbers_get(numbers, 0) : 0;
    return is_read;
}

static bool read_magic(struct bytes *rest)
{
    struct bytes field;
    return read_bytes(rest, &field) && bytes_equal(field, bytes_of_text(MAGIC));
}

bool recording_image_is(struct bytes image)
{
    return read_magic(&image);
}

cc_status recording_image_refuse(void)
{
    return status_set(CC_ERROR_PLUGIN, "the recording is malformed");
}

cc_status recording_image_read_segment(struct bytes *rest, struct recorded_segment *segment)
{
    *segment = (struct recorded_segment){0};
    bool is_read = read_magic(rest) && read_bytes(rest, &segment->name) &&
                   read_numbers(rest, &segment->input_sizes) &&
                   read_numbers(rest, &segment->outputs) && read_number(rest, &segment->n_steps);
    return is_read ? CC_OK : recording_image_refuse();
}

cc_status recording_image_read_step(struct bytes *rest, struct recorded_step *step)
{
    *step = (struct recorded_step){0};
    bool is_read = read_number(rest, &step->number) && read_number(rest, &step->plugin) &&
                   read_bytes(rest, &step->function) && read_bytes(rest, &step->args) &&
                   read_bytes(rest, &step->extras) && read_numbers(rest, &step->inputs) &&
                   read_numbers(rest, &step->output_sizes);
    return is_read ? CC_OK : recording_image_refuse();
}
