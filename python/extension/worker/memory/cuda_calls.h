/* The few calls of the CUDA driver that the allocator makes. Any thread may make them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Finds the calls in the driver, which a CUDA worker has loaded. It comes before all the others. */
bool cuda_calls_bind(void);

/* Returns a number that no other stream has ever had, zero for the legacy default stream, and
 * UINT64_MAX if the driver cannot say, as during the stream's capture. A handle itself may be used
 * again while the work of its earlier stream is still running. */
uint64_t cuda_calls_identify(void *stream);

bool cuda_calls_is_capturing(void *stream);

/* Waits for all work in the thread's context. Returns false if a capture forbids that. */
bool cuda_calls_wait(void);

/* These two serve a GPU that is not the worker's. Allocating returns NULL if it fails. */
void *cuda_calls_allocate_on(int gpu, size_t size);
void cuda_calls_free(void *data);
