/* Blobs: immutable runs of bytes with a reference count. */
#include "common/base/bytes.h"

#include "common/base/macros.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

struct blob {
    size_t references;
    size_t size;
    char data[];
};

/* Filling a large blob otherwise spends most of its time in page faults. */
static void prefer_huge_pages(char *data, size_t size)
{
    const size_t huge_page = 2 * MIB;
    size_t skipped = -(uintptr_t)data % huge_page;
    if (size >= skipped + 4 * huge_page) {
        (void)madvise(data + skipped, (size - skipped) / huge_page * huge_page, MADV_HUGEPAGE);
    }
}

struct blob *blob_allocate(size_t size)
{
    struct blob *blob = size < SIZE_MAX / 2 ? malloc(sizeof *blob + size + 1) : NULL;
    if (blob != NULL) {
        prefer_huge_pages(blob->data, size);
        blob->references = 1;
        blob->size = size;
        blob->data[size] = '\0';
    }
    return blob;
}

void blob_fill(struct blob *blob, size_t offset, struct bytes bytes)
{
    bytes_copy(blob->data + offset, bytes);
}

struct blob *blob_create(struct bytes bytes)
{
    struct blob *blob = blob_allocate(bytes.size);
    if (blob != NULL) {
        blob_fill(blob, 0, bytes);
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

struct blob *blob_create_with_text(const char *text, struct bytes after)
{
    size_t length = strlen(text) + (after.size != 0);
    struct blob *blob = blob_allocate(length + after.size);
    if (blob != NULL) {
        blob_fill(blob, 0, (struct bytes){text, length});
        blob_fill(blob, length, after);
    }
    return blob;
}

struct bytes blob_after_text(const struct blob *blob)
{
    size_t start = strlen(blob_text(blob)) + 1;
    return blob != NULL && start < blob->size
               ? (struct bytes){blob->data + start, blob->size - start}
               : (struct bytes){0};
}
