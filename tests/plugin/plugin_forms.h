/* The few steps that the plugin's functions are made of, on the host and on a GPU. */
#pragma once

#include "tests/plugin/plugin_kernels.h"

#include <cudacluster/function.h>

struct steps {
    cc_status (*mix)(cc_call *call, const struct mix_pass *pass);
    cc_status (*fill)(cc_call *call, const struct fill_pass *pass);
    cc_status (*wait_at_gate)(cc_call *call, const char *path);
};

extern const struct steps host_steps;
extern const struct steps cuda_steps;

/* functions.c */
cc_status mix_outputs(cc_call *call, const struct steps *steps, uint64_t seed);
cc_status fill_outputs(cc_call *call, const struct steps *steps, uint64_t value);

void mix_on_host(const struct mix_pass *pass);
void fill_on_host(const struct fill_pass *pass);

/* cuda_forms.c */
cc_status endless_cuda(cc_call *call);
cc_status use_second_gpu(cc_call *call);

/* Calls `form` with a new stream in place of the call's, between a fork and a join. */
cc_status on_side_stream(cc_call *call, cc_form *form);

/* Waits for the call's stream, and ignores a failure. */
void wait_for_stream(const cc_call *call);
