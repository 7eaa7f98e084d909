/* Reads files to their end, and publishes them by way of a temporary file. */
#include "common/base/file.h"

#include "common/base/array.h"
#include "common/base/macros.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Returns 0 or an errno. */
static int read_all(int fd, size_t limit, char **data, size_t *size)
{
    size_t capacity = 0;
    for (;;) {
        if (array_reserve(data, &capacity, *size + 4 * KIB) != CC_OK) {
            return ENOMEM;
        }
        ssize_t count = read(fd, *data + *size, capacity - *size - 1);
        if (count == 0) {
            return 0;
        }
        if (count < 0 && errno != EINTR) {
            return errno;
        }
        *size += (size_t)MAX(count, 0);
        if (*size > limit) {
            return EFBIG;
        }
    }
}

cc_status file_read(const char *path, size_t limit, char **data, size_t *size)
{
    *data = NULL;
    *size = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int error = fd < 0 ? errno : read_all(fd, limit, data, size);
    if (fd >= 0) {
        close(fd);
    }
    if (error == 0) {
        return CC_OK;
    }
    free(*data);
    *data = NULL;
    errno = error;
    if (error == EFBIG) {
        status_format("%s is larger than %s", path, text_bytes(limit).text);
    } else {
        status_format_errno("cannot read %s", path);
    }
    errno = error;
    return CC_ERROR_SYSTEM;
}

char *file_read_text(const char *folder, const char *name)
{
    char path[PATH_MAX] = "";
    char *text = NULL;
    size_t size = 0;
    text_append(path, sizeof path, "%s/%s", folder, name);
    return file_read(path, 64 * MIB, &text, &size) == CC_OK ? text : NULL;
}

cc_status file_write(int fd, const void *data, size_t size)
{
    for (size_t written = 0; written < size;) {
        ssize_t count = write(fd, (const char *)data + written, size - written);
        if (count < 0 && errno != EINTR) {
            return status_errno("write");
        }
        written += (size_t)MAX(count, 0);
    }
    return CC_OK;
}

static cc_status move_into_place(const char *draft, const char *path, enum file_if_exists if_exists)
{
    if (if_exists == FILE_REPLACE) {
        return rename(draft, path) == 0 ? CC_OK : status_errno("rename");
    }
    return link(draft, path) == 0 || errno == EEXIST ? CC_OK : status_errno("link");
}

cc_status file_publish(const char *path, const void *data, size_t size,
                       enum file_if_exists if_exists)
{
    struct stat existing;
    if (lstat(path, &existing) == 0 && !S_ISREG(existing.st_mode) && !S_ISLNK(existing.st_mode)) {
        return status_set(CC_ERROR_SYSTEM, "cannot write %s: it is not a regular file", path);
    }
    char *draft = text_format("%s.XXXXXX", path);
    if (draft == NULL) {
        return status_no_memory();
    }
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0) {
        status_format_errno("cannot write %s", path);
        free(draft);
        return CC_ERROR_SYSTEM;
    }
    cc_status status = file_write(fd, data, size);
    if (close(fd) != 0 && status == CC_OK) {
        status = status_errno("close");
    }
    if (status == CC_OK) {
        status = move_into_place(draft, path, if_exists);
    }
    unlink(draft);
    free(draft);
    return status == CC_OK ? CC_OK : status_wrap(status, "cannot write %s", path);
}

cc_status file_make_folder(const char *path)
{
    char *above = strdup(path);
    if (above == NULL) {
        return status_no_memory();
    }
    cc_status status = CC_OK;
    for (size_t end = 1; status == CC_OK && path[end - 1] != '\0'; end++) {
        if (path[end] == '/' || path[end] == '\0') {
            above[end] = '\0';
            if (access(above, F_OK) != 0 && mkdir(above, 0700) != 0 && errno != EEXIST) {
                status = status_errno("cannot make the folder %s", above);
            }
            above[end] = path[end];
        }
    }
    free(above);
    return status;
}

const char *file_temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder != NULL && *folder != '\0' ? folder : "/tmp";
}

/* This serves file systems without O_TMPFILE, such as NFS. */
static int create_and_unlink(const char *folder)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/cudacluster-XXXXXX", folder) >= (int)sizeof path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0) {
        unlink(path);
    }
    return fd;
}

/* O_EXCL keeps the file from ever getting a name. */
int file_create_nameless(const char *folder)
{
    const int flags = O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC;
    int fd = open(folder, flags, 0600);
    if (fd < 0 && errno == ENOENT && file_make_folder(folder) == CC_OK) {
        fd = open(folder, flags, 0600);
    }
    return fd < 0 && (errno == EOPNOTSUPP || errno == EISDIR) ? create_and_unlink(folder) : fd;
}
