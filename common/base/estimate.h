/* How long something takes, learnt from the times that it took. All zero is unknown. */
#ifndef BASE_ESTIMATE_H
#define BASE_ESTIMATE_H

#include "clock.h"
#include "macros.h"

struct estimate {
    int64_t span;
    uint32_t n_samples;
};

static inline int64_t estimate_or(const struct estimate *estimate, int64_t if_unknown)
{
    return estimate->n_samples != 0 ? estimate->span : if_unknown;
}

/* The second sample replaces the first, which often includes loading the code. */
static inline void estimate_learn(struct estimate *estimate, int64_t sample)
{
    const int64_t shortest = 100;
    const int64_t longest = 3600 * SECOND;
    sample = MIN(MAX(sample, shortest), longest);
    if (estimate->n_samples < 2) {
        estimate->n_samples++;
        estimate->span = sample;
    } else {
        estimate->span += (sample - estimate->span) / 4;
    }
}

#endif
