#include "process_exit.h"

#include "client_state.h"
#include "thread.h"

#include <unistd.h>

/* A signal handler that exits may hold a lock that a client's thread needs. */
#define PATIENCE SECOND

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t removed;
static struct list clients;
static _Atomic pid_t owner; /* a fork has the list, but none of the threads */

void process_exit_add(cc_client *client)
{
    pthread_mutex_lock(&lock);
    if (owner != getpid()) {
        condition_init(&removed);
        list_init(&clients);
        owner = getpid();
    }
    list_append(&clients, &client->exit_link);
    pthread_mutex_unlock(&lock);
}

void process_exit_remove(cc_client *client)
{
    pthread_mutex_lock(&lock);
    if (!list_is_empty(&client->exit_link)) {
        list_remove(&client->exit_link);
        pthread_cond_signal(&removed);
    }
    pthread_mutex_unlock(&lock);
}

__attribute__((destructor)) static void close_networks(void)
{
    if (owner != getpid() || transport_library_has_ended()) {
        return;
    }
    int64_t deadline = clock_now() + PATIENCE;
    pthread_mutex_lock(&lock);
    do {
        LIST_FOR_EACH (link, &clients) {
            cc_client *client = CONTAINER_OF(link, cc_client, exit_link);
            atomic_store(&client->is_process_exiting, true);
            doorbell_ring(&client->bell);
        }
    } while (!list_is_empty(&clients) && condition_wait(&removed, &lock, deadline));
    pthread_mutex_unlock(&lock);
}
