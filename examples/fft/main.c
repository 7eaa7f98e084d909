/* Batches of FFTs, with a plan that each worker keeps. */
#include "example.h"
#include "fft.h"

#include <math.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: fft\n"
    "\n"
    "Transforms batches of pure tones on a cluster of its own, and checks the spectra. It times "
    "the\n"
    "first task beside the second, to show that the first pays for no plan.\n";

enum { N_BATCHES = 8, N_TIMED = 2, N_SIGNALS = N_BATCHES * FFT_BATCH };

static struct sample signals[N_SIGNALS][FFT_LENGTH];

static size_t frequency_of(size_t signal)
{
    return 7 * signal % FFT_LENGTH;
}

static void make_tones(void)
{
    for (size_t signal = 0; signal < N_SIGNALS; signal++) {
        for (size_t i = 0; i < FFT_LENGTH; i++) {
            double angle = 2 * M_PI * (double)(frequency_of(signal) * i % FFT_LENGTH) / FFT_LENGTH;
            signals[signal][i] = (struct sample){(float)cos(angle), (float)sin(angle)};
        }
    }
}

/* A tone's spectrum is FFT_LENGTH at its frequency, and zero elsewhere. */
static double largest_error(void)
{
    double largest = 0;
    for (size_t signal = 0; signal < N_SIGNALS; signal++) {
        for (size_t i = 0; i < FFT_LENGTH; i++) {
            struct sample bin = signals[signal][i];
            double error = hypot(bin.re - (i == frequency_of(signal) ? FFT_LENGTH : 0.0), bin.im);
            largest = isnan(largest) || error <= largest ? largest : error;
        }
    }
    return largest / FFT_LENGTH;
}

static bool transform_all(cc_client *client)
{
    cc_buffer buffers[N_BATCHES];
    cc_future batches[N_BATCHES];
    for (size_t i = 0; i < N_BATCHES; i++) {
        buffers[i] = cc_host_buffer(signals[i * FFT_BATCH], FFT_OBJECT_SIZE);
        if (!example_ok(cc_put(client, &buffers[i], NULL, &batches[i]))) {
            return false;
        }
    }
    const cc_task task = {CC_TASK_INIT, .function = "fft", .flags = CC_TASK_CONSUME};
    cc_future spectra[N_BATCHES];
    for (size_t i = 0; i < N_TIMED; i++) {
        double start = example_seconds();
        if (!example_ok(cc_map(client, &task, &batches[i], 1, &spectra[i])) ||
            !example_ok(cc_wait(client, spectra[i], CC_FOREVER))) {
            return false;
        }
        printf("task %zu took %.3f ms\n", i + 1, 1e3 * (example_seconds() - start));
    }
    return example_ok(
               cc_map(client, &task, &batches[N_TIMED], N_BATCHES - N_TIMED, &spectra[N_TIMED])) &&
           example_ok(cc_gather(client, spectra, buffers, sizeof *buffers, N_BATCHES, CC_FOREVER));
}

static bool run(cc_client *client, void *unused)
{
    (void)unused;
    make_tones();
    if (!transform_all(client)) {
        return false;
    }
    double error = largest_error();
    printf("signals %d\nerror %.3g\n", N_SIGNALS, error);
    return error < 1e-5;
}

int main(int argc, char **argv)
{
    example_parse(argc, argv, usage, 0, NULL);
    return example_run(run, NULL);
}
