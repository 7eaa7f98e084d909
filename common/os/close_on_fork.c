/* Keeps a table of the registered sockets, and closes them in a child from an atfork handler. */
#include "common/os/close_on_fork.h"

#include "common/base/array.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct entry {
    const void *owner;
    ino_t inode; /* zero if the entry is empty */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *entries; /* by descriptor */
static size_t capacity;
static unsigned generation; /* It changes only while the process has a single thread. */

/* Returns zero unless the descriptor is a socket. It may belong to another thread by now, which is
 * harmless here, but which ThreadSanitizer would report of fstat(). */
static ino_t socket_inode(int fd)
{
    struct stat info;
    return fstatat(fd, "", &info, AT_EMPTY_PATH) == 0 && S_ISSOCK(info.st_mode) ? info.st_ino : 0;
}

static void lock_entries(void)
{
    pthread_mutex_lock(&lock);
}

static void unlock_entries(void)
{
    pthread_mutex_unlock(&lock);
}

static void close_in_child(void)
{
    for (size_t fd = 0; fd < capacity; fd++) {
        if (entries[fd].inode != 0 && entries[fd].inode == socket_inode((int)fd)) {
            close((int)fd);
        }
        entries[fd] = (struct entry){0};
    }
    generation++;
    unlock_entries();
}

static void install_handlers(void)
{
    pthread_atfork(lock_entries, unlock_entries, close_in_child);
}

void close_on_fork_add(const void *owner, int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    lock_entries();
    if (array_reserve(&entries, &capacity, (size_t)fd + 1) == CC_OK) {
        entries[fd] = (struct entry){owner, socket_inode(fd)};
    }
    unlock_entries();
}

void close_on_fork_remove(const void *owner, int fd)
{
    lock_entries();
    if ((size_t)fd < capacity && entries[fd].owner == owner) {
        entries[fd] = (struct entry){0};
    }
    unlock_entries();
}

void close_on_fork_remove_all(const void *owner)
{
    bool is_empty = true;
    lock_entries();
    for (size_t fd = 0; fd < capacity; fd++) {
        if (entries[fd].owner == owner) {
            entries[fd] = (struct entry){0};
        }
        is_empty &= entries[fd].inode == 0;
    }
    if (is_empty) {
        free(entries);
        entries = NULL;
        capacity = 0;
    }
    unlock_entries();
}

unsigned close_on_fork_generation(void)
{
    return generation;
}
