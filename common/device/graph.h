/* CUDA graphs, made by capturing a stream. The device must be current on the calling thread. */
#pragma once

#include "common/device/device.h"

/* A CUgraphExec. */
struct graph;

/* While any stream is being captured, a call such as cudaDeviceSynchronize() fails on every thread.
 * These two go around foreign code that may make one. The first waits for an open capture. */
void graph_forbid_captures(void);
void graph_allow_captures(void);

/* Makes a stream whose work does not run, but is captured. It fails with CC_ERROR_TIMEOUT while
 * captures are forbidden. Only this thread's unsafe calls, such as cudaMalloc(), invalidate it. */
cc_status graph_begin_capture(struct device_stream **stream);

/* Adds a copy to the capture. */
cc_status graph_capture_copy(struct device_stream *stream, void *to, const void *from, size_t size);

/* Fails if the capture has been invalidated. */
cc_status graph_check_capture(struct device_stream *stream);

/* Ends the capture and destroys its stream, even if it fails. With NULL, no graph is made. */
cc_status graph_end_capture(struct device_stream *stream, struct graph **graph);

cc_status graph_launch(struct graph *graph, struct device_stream *stream);

/* The graph's launches that are in flight still run to their end. */
void graph_destroy(struct graph *graph);
