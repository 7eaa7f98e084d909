/* "fft" transforms a batch in place. Its set-up runs once on each worker, when the plugin is
 * uploaded, so no task pays for the plan. */
#include "cuda_form.h"
#include "fft.h"

#include <math.h>
#include <stdlib.h>

static cc_status set_up(cc_call *call)
{
    struct plan *plan = malloc(sizeof *plan);
    if (plan == NULL) {
        return cc_fail(call, "no memory for the plan");
    }
    plan->device = call->device;
    for (int i = 0; i < FFT_LENGTH / 2; i++) {
        double angle = -2 * M_PI * i / FFT_LENGTH;
        plan->roots[i] = (struct sample){(float)cos(angle), (float)sin(angle)};
    }
#ifdef WITH_CUDA_FORMS
    if (call->device == CC_DEVICE_CUDA && plan_cuda(call, plan) != CC_OK) {
        free(plan);
        return CC_ERROR_TASK;
    }
#endif
    call->state = plan;
    return CC_OK;
}

static void tear_down(void *state)
{
    struct plan *plan = state;
#ifdef WITH_CUDA_FORMS
    if (plan->device == CC_DEVICE_CUDA) {
        unplan_cuda(plan);
    }
#endif
    free(plan);
}

static void reverse_bits(struct sample *signal)
{
    for (size_t i = 1, j = 0; i < FFT_LENGTH; i++) {
        size_t bit = FFT_LENGTH / 2;
        for (; (j & bit) != 0; bit /= 2) {
            j ^= bit;
        }
        j |= bit;
        if (i < j) {
            struct sample held = signal[i];
            signal[i] = signal[j];
            signal[j] = held;
        }
    }
}

static void transform(const struct plan *plan, struct sample *signal)
{
    reverse_bits(signal);
    for (size_t half = 1; half < FFT_LENGTH; half *= 2) {
        for (size_t start = 0; start < FFT_LENGTH; start += 2 * half) {
            for (size_t k = 0; k < half; k++) {
                struct sample w = plan->roots[k * (FFT_LENGTH / 2 / half)];
                struct sample a = signal[start + k];
                struct sample b = signal[start + k + half];
                struct sample wb = {w.re * b.re - w.im * b.im, w.re * b.im + w.im * b.re};
                signal[start + k] = (struct sample){a.re + wb.re, a.im + wb.im};
                signal[start + k + half] = (struct sample){a.re - wb.re, a.im - wb.im};
            }
        }
    }
}

static cc_status transform_host(cc_call *call)
{
    struct sample *signals = call->outputs[0]->data;
    for (size_t i = 0; i < FFT_BATCH; i++) {
        transform(call->state, signals + i * FFT_LENGTH);
    }
    return CC_OK;
}

static const cc_function functions[] = {
    {.name = "fft",
     .host = transform_host,
     .cuda = CUDA_FORM(transform_cuda),
     .set_up = set_up,
     .tear_down = tear_down},
};

CC_PLUGIN(functions)
