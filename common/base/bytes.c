#include "bytes.h"

#include <stdlib.h>

struct blob {
    size_t references;
    size_t size;
    char data[];
};

struct blob *blob_create(struct bytes bytes)
{
    struct blob *blob = malloc(sizeof *blob + bytes.size + 1);
    if (blob != NULL) {
        blob->references = 1;
        blob->size = bytes.size;
        bytes_copy(blob->data, bytes);
        blob->data[bytes.size] = '\0';
    }
    return blob;
}

struct blob *blob_retain(struct blob *blob)
{
    if (blob != NULL) {
        blob->references++;
    }
    return blob;
}

void blob_release(struct blob *blob)
{
    if (blob != NULL && --blob->references == 0) {
        free(blob);
    }
}

struct bytes blob_bytes(const struct blob *blob)
{
    return (struct bytes){blob_text(blob), blob != NULL ? blob->size : 0};
}

const char *blob_text(const struct blob *blob)
{
    return blob != NULL ? blob->data : "";
}
