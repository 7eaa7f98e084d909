/* The metadata of an object that holds the elements of one array. Equal layouts have equal bytes.
 * _serialization/codec.py writes and reads the same. */
#ifndef CC_PYTHON_ARRAY_LAYOUT_H
#define CC_PYTHON_ARRAY_LAYOUT_H

#include <cudacluster/function.h>

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define ARRAY_LAYOUT_TAG "\223pyA"
#define ARRAY_LAYOUT_MAX_AXES 25

/* The texts are padded with zeros. The metadata ends after the last axis. */
struct array_layout {
    char tag[4];
    char order; /* This is 'C' or 'F'. An array that is both has 'C'. */
    uint8_t n_axes;
    uint8_t zeros[2];
    char library[16]; /* For example, "cupy" or "numpy". */
    char dtype[24];   /* For NumPy and CuPy this is dtype.str, such as "<f8". */
    int64_t shape[ARRAY_LAYOUT_MAX_AXES];
};

static inline size_t array_layout_size(const struct array_layout *layout)
{
    return offsetof(struct array_layout, shape) + layout->n_axes * sizeof(int64_t);
}

/* Returns NULL unless the object is an array. */
static inline const struct array_layout *array_layout_of(const cc_object *object)
{
    const struct array_layout *layout = object->metadata;
    bool is_array = object->metadata_size >= offsetof(struct array_layout, shape) &&
                    memcmp(layout->tag, ARRAY_LAYOUT_TAG, sizeof(layout->tag)) == 0 &&
                    layout->n_axes <= ARRAY_LAYOUT_MAX_AXES &&
                    object->metadata_size == array_layout_size(layout);
    return is_array ? layout : NULL;
}

#endif
