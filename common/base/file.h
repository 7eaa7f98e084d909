/* Reads and writes whole files. */
#pragma once

#include "common/base/status.h"

#include <stddef.h>

/* Reads a file or pipe of at most `limit` bytes. The caller frees `*data`, which has a NUL after
 * its `*size` bytes. After a failure errno tells the cause, which is EFBIG past the limit. */
cc_status file_read(const char *path, size_t limit, char **data, size_t *size);

/* Returns the text of a file in a folder, which the caller frees, or NULL if it cannot be read. */
char *file_read_text(const char *folder, const char *name);

enum file_if_exists { FILE_REPLACE, FILE_KEEP };

/* Writes a file that only this user can read. Readers see all of it or none of it. */
cc_status file_publish(const char *path, const void *data, size_t size,
                       enum file_if_exists if_exists);

/* Makes the folder, and those above it, where they are missing. They are this user's alone. */
cc_status file_make_folder(const char *path);

/* Writes all of `data` to a descriptor. */
cc_status file_write(int fd, const void *data, size_t size);

const char *file_temporary_folder(void);

/* Makes a file with no name, and its folder if that is missing. Returns a descriptor, or -1 with
 * errno set. */
int file_create_nameless(const char *folder);
