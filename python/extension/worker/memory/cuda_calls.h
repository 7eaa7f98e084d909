/* The few calls of the CUDA driver that the allocator makes. Any thread may make them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CAPTURED_STREAM (UINT64_MAX - 1)

/* Finds the calls in the driver, on a thread that has the worker's context. It comes first. */
bool cuda_calls_bind(void);

/* Returns a number that no other stream has ever had, since a handle may be used again while the
 * work of its earlier stream still runs. It is zero for the legacy default stream, CAPTURED_STREAM
 * if the stream may be under capture, and UINT64_MAX if the driver has no such numbers. */
uint64_t cuda_calls_identify(void *stream);

bool cuda_calls_is_capturing(void *stream);

/* Waits for all work in the worker's context. Returns false if a capture forbids that. */
bool cuda_calls_wait(void);

/* These two serve a GPU that is not the worker's. Allocating returns NULL if it fails. */
void *cuda_calls_allocate_on(int gpu, size_t size);
void cuda_calls_free(void *data);
