/* Sockets that a fork of this process does not keep. A peer learns of our death from the hang-up of
 * its connection, which would not come while a child, such as one of a process pool, still held the
 * socket. A listening socket would also keep its port from the next scheduler.
 *
 * ZeroMQ may close a socket before its monitor reports that. Each is therefore known by its inode
 * too, and a descriptor that has come to name something else is left alone.
 *
 * Any thread may call these functions. */
#pragma once

void close_on_fork_add(const void *owner, int fd);

/* Does nothing if another owner has added that descriptor since. */
void close_on_fork_remove(const void *owner, int fd);

void close_on_fork_remove_all(const void *owner);

/* Returns a number that changes in a forked child, once a socket has been added. */
unsigned close_on_fork_generation(void);
