/* The record of who holds a context of the driver's double, in the folder FAKE_CUDA_STATE. Without
 * that variable nothing is recorded.
 *
 * Each context has a file, which its process keeps locked. An entry therefore ends with its
 * process, however that dies, just as the driver takes back what a dead process held. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

struct fake_cuda_holder {
    pid_t pid;
    int gpu;      /* its index in FAKE_CUDA_GPUS */
    int instance; /* -1 for a whole GPU */
    size_t device_bytes;
    size_t pinned_bytes;
    size_t n_streams;
    size_t n_events;
    size_t n_graphs;       /* executable or not */
    size_t n_mappings;     /* of other processes' memory, by CUDA IPC */
    size_t n_mapped_frees; /* of memory that another process still mapped */
};

/* Waits for the lock of this name, which is held until ledger_unlock(). */
int ledger_lock(const char *name);
void ledger_unlock(int lock);

/* Makes an entry, which lasts until ledger_unlock(). */
int ledger_add(const struct fake_cuda_holder *holder);
void ledger_update(int entry, const struct fake_cuda_holder *holder);

/* Stores up to `capacity` of the live entries, and returns how many there are. */
size_t ledger_read(struct fake_cuda_holder *holders, size_t capacity);
