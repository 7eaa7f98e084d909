/* The Unix socket that a scheduler leaves, in a folder of its own, when it is killed. */
#ifndef LAUNCHER_DEAD_SOCKET_H
#define LAUNCHER_DEAD_SOCKET_H

/* Removes the socket at an "ipc://" address and its folder, unless a scheduler still listens there,
 * which takes a second to tell. Does nothing with other addresses. */
void dead_socket_remove(const char *address);

#endif
