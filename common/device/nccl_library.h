/* NCCL, opened when a gang first needs it and never closed. The types repeat its ABI, which has
 * been the same since 2.14, so the build needs no header of it. */
#pragma once

#include "common/base/status.h"
#include "common/device/device.h"

#define NCCL_LIBRARY_VARIABLE "CUDACLUSTER_NCCL_LIBRARY"

/* This is CU_STREAM_PER_THREAD. NCCL launches the work of a non-blocking communicator from a thread
 * of its own, where this names another stream. */
#define CUDA_STREAM_PER_THREAD ((void *)2)

enum nccl_result {
    NCCL_SUCCESS,
    NCCL_CUDA_ERROR,
    NCCL_SYSTEM_ERROR,
    NCCL_INTERNAL_ERROR,
    NCCL_INVALID_ARGUMENT,
    NCCL_INVALID_USAGE,
    NCCL_REMOTE_ERROR,
    NCCL_IN_PROGRESS
};

enum nccl_type {
    NCCL_INT8,
    NCCL_UINT8,
    NCCL_INT32,
    NCCL_UINT32,
    NCCL_INT64,
    NCCL_UINT64,
    NCCL_FLOAT16,
    NCCL_FLOAT32,
    NCCL_FLOAT64,
    NCCL_BFLOAT16
};

enum nccl_reduction { NCCL_SUM, NCCL_PROD, NCCL_MAX, NCCL_MIN, NCCL_AVG };

struct nccl_comm;

struct nccl_id {
    char bytes[128];
};

/* This is the first form of ncclConfig_t. Later releases give their other fields defaults. */
struct nccl_config {
    size_t size;
    unsigned magic;
    unsigned version;
    int is_blocking;
};

#define NCCL_CONFIG_NON_BLOCKING \
    { \
        sizeof(struct nccl_config), 0xcafebeef, 21400, 0 \
    }

struct nccl {
    enum nccl_result (*version)(int *version);
    const char *(*error_text)(enum nccl_result result);
    const char *(*last_error)(struct nccl_comm *comm);
    enum nccl_result (*make_id)(struct nccl_id *id);
    enum nccl_result (*init)(struct nccl_comm **comm, int n_ranks, struct nccl_id id, int rank,
                             struct nccl_config *config);
    enum nccl_result (*state)(struct nccl_comm *comm, enum nccl_result *state);
    enum nccl_result (*abort)(struct nccl_comm *comm);
    enum nccl_result (*group_start)(void);
    enum nccl_result (*group_end)(void);
    enum nccl_result (*allreduce)(const void *input, void *output, size_t count,
                                  enum nccl_type type, enum nccl_reduction reduction,
                                  struct nccl_comm *comm, struct device_stream *stream);
    enum nccl_result (*reduce_scatter)(const void *input, void *output, size_t output_count,
                                       enum nccl_type type, enum nccl_reduction reduction,
                                       struct nccl_comm *comm, struct device_stream *stream);
    enum nccl_result (*broadcast)(const void *input, void *output, size_t count,
                                  enum nccl_type type, int root, struct nccl_comm *comm,
                                  struct device_stream *stream);
    enum nccl_result (*allgather)(const void *input, void *output, size_t input_count,
                                  enum nccl_type type, struct nccl_comm *comm,
                                  struct device_stream *stream);
    enum nccl_result (*send)(const void *data, size_t count, enum nccl_type type, int peer,
                             struct nccl_comm *comm, struct device_stream *stream);
    enum nccl_result (*receive)(void *data, size_t count, enum nccl_type type, int peer,
                                struct nccl_comm *comm, struct device_stream *stream);
};

/* Any thread may call this. It searches only once, so a failure is final. */
cc_status nccl_open(const struct nccl **nccl);
