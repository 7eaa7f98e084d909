/* The first visible GPU, through the driver, which is opened at run time. The baselines and the
 * plugin share these calls and nothing of the product's. Each returns NULL, or a message that lasts
 * until the thread's next call. */
#pragma once

#include "tests/bench/kernels/kernels.h"

/* Opens and initialises the driver. Call this first, on one thread. */
const char *gpu_start(void);

const char *gpu_name(char *name, size_t size);

/* Makes the primary context current on this thread, for good. */
const char *gpu_enter(void);

const char *gpu_allocate(size_t size, void **data);
const char *gpu_allocate_pinned(size_t size, void **data);
const char *gpu_create_stream(void **stream);
const char *gpu_copy(void *stream, void *to, const void *from, size_t size);
const char *gpu_wait(void *stream);

/* The stream's work between the first two calls does not run, but becomes an executable graph. */
const char *gpu_begin_capture(void *stream);
const char *gpu_end_capture(void *stream, void **graph);
const char *gpu_launch_graph(void *stream, void *graph);

/* Loads the kernels into the current context. */
const char *gpu_load_kernels(void);

const char *gpu_launch(void *stream, enum kernel kernel, const struct kernel_job *job);
