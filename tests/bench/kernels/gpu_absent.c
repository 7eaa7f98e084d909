/* A build without the CUDA Toolkit, in which every call for a GPU fails. */
#include "tests/bench/kernels/gpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define ABSENT(name, ...) \
    const char *name(__VA_ARGS__) \
    { \
        return "this build has no CUDA"; \
    }

/* NOLINTBEGIN(misc-unused-parameters) */
ABSENT(gpu_start, void)
ABSENT(gpu_name, char *name, size_t size)
ABSENT(gpu_enter, void)
ABSENT(gpu_allocate, size_t size, void **data)
ABSENT(gpu_allocate_pinned, size_t size, void **data)
ABSENT(gpu_create_stream, void **stream)
ABSENT(gpu_copy, void *stream, void *to, const void *from, size_t size)
ABSENT(gpu_wait, void *stream)
ABSENT(gpu_begin_capture, void *stream)
ABSENT(gpu_end_capture, void *stream, void **graph)
ABSENT(gpu_launch_graph, void *stream, void *graph)
ABSENT(gpu_load_kernels, void)
ABSENT(gpu_launch, void *stream, enum kernel kernel, const struct kernel_job *job)
/* NOLINTEND(misc-unused-parameters) */
