/* The plugin that tests load on host workers, on the driver's double and on a real GPU alike. Link
 * `test_plugin_support`, and find it with test_build_path(TEST_PLUGIN).
 *
 * Objects are arrays of uint64_t; bytes past the last whole element are neither read nor written.
 * Every function takes any number of inputs and outputs, and has both forms unless said. A build
 * without CUDA has no CUDA forms, and lacks the functions that have no other.
 *
 *   Function   Arguments    Does
 *   mix        mix_args     Fills its outputs with mix_element()
 *   host_only  mix_args     The same; no CUDA form
 *   cuda_only  mix_args     The same; no host form
 *   gate       gate_args    Waits at a gate (see test_gate.h), then mixes. The CUDA form returns at
 *                           once and holds up its stream
 *   noop       any          Nothing: its outputs keep what was in their memory
 *   fail       text         Fails with that message, which needs no NUL
 *   pid        any          Fills its outputs with the worker's process id
 *   spawn      any          Starts a child that lives until it is killed, in the worker's process
 *                           group, and fills its outputs with that child's process id
 *   crash      any          Calls abort()
 *   endless    any          Launches a kernel that never ends; the host form never returns
 *   fault      any          Launches a kernel that writes through a null pointer; no host form
 *
 *   stall          gate_args      Like gate, but both forms wait in the call, so that no later task
 *                                 of the worker starts
 *   blocking_gate  gate_args      The same, declared blocking
 *   allocate       allocate_args  Gives each output that size, and then mixes
 *   label          text           Makes that its first output's metadata. With no text, copies its
 *                                 first input's
 *   scratch        mix_args       Mixes into scratch memory, and from that into its first output
 *   update         mix_args       Mixes its first output, as the only input, into itself
 *   flaky          flaky_args     Fails so many times, on whatever workers, and then mixes
 *   ticket         any            Fills its outputs with the worker's next number, which starts at
 *                                 FIRST_TICKET
 *   new_tally      gate_args      Makes an actor whose value is the seed. Its end opens the gate
 *   tally          mix_args       Sets the actor's value to mix_step(value, seed), and fills its
 *                                 outputs with that
 *
 *   keep_loans     any            Keeps its input on loan, and a borrowed copy of it. Blocking,
 *                                 unlike stream_keep_loans
 *   return_loans   any            Copies those two to its outputs, and gives them back
 *   adopt_copy     any            Its output is a borrowed copy of its input, which it claims to be
 *                                 longer by the size of the arguments
 *   give_back_unborrowed          Gives back what it never borrowed
 *   fail_in_detail any            Fails, with its arguments as the detail
 *
 * blocking_allocate, blocking_scratch and blocking_tally are their namesakes, declared blocking.
 * unrepeatable_gate is gate, declared not repeatable.
 *
 * Each captured_NAME is NAME, declared capturable, and count_calls fills its outputs with the
 * number of calls of captured_mix on its worker. label_length, which is capturable too, fills them
 * with the size of its input's metadata. Two functions are declared capturable wrongly: copy_args
 * copies its seed from the stack to its output, and waiting_mix waits for its stream after it has
 * mixed.
 *
 * Each pipelined_NAME is NAME, declared pipelined, with no host form. pipelined_mix passes the gate
 * LAUNCH_LOG once it has launched. side_mix and side_gate do the same work as pipelined_mix and
 * pipelined_gate on a stream of their own. misusing_gate is pipelined_gate followed by
 * give_back_unborrowed. marked_gate marks its end before it does what pipelined_gate does.
 * use_second_gpu creates a context on that GPU.
 *
 * The set-up of `ticket` fails if TEST_PLUGIN_REFUSAL is set, with that message. Its tear-down
 * passes the gate that TEST_PLUGIN_TEAR_DOWN_GATE names.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define TEST_PLUGIN "tests/test_plugin.so"
#define LAUNCH_LOG "launches"

/* No arguments at all mean a seed of zero. */
struct mix_args {
    uint64_t seed;
};

struct gate_args {
    uint64_t seed;
    char path[248]; /* absolute, unless the worker shares the test's working folder */
};

struct allocate_args {
    uint64_t seed;
    size_t size;
};

struct flaky_args {
    struct gate_args log; /* the file gets a byte for each call */
    size_t n_failures;
};

enum { FIRST_TICKET = 1000 };

struct mix_input {
    const uint64_t *elements;
    size_t length;
};

#ifdef __CUDACC__
#define MIX_FUNCTION static inline __host__ __device__
#else
#define MIX_FUNCTION static inline
#endif

MIX_FUNCTION uint64_t mix_step(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    return hash ^ (hash >> 29);
}

MIX_FUNCTION uint64_t mix_start(uint64_t seed, size_t output, size_t element)
{
    return mix_step(mix_step(mix_step(0, seed), output), element);
}

MIX_FUNCTION uint64_t mix_inputs(uint64_t hash, size_t element, const struct mix_input *inputs,
                                 size_t n_inputs)
{
    for (size_t i = 0; i < n_inputs; i++) {
        if (inputs[i].length > 0) {
            hash = mix_step(hash, inputs[i].elements[element % inputs[i].length]);
        }
    }
    return hash;
}

/* What `mix` writes to one element of one output. */
static inline uint64_t mix_element(uint64_t seed, size_t output, size_t element,
                                   const struct mix_input *inputs, size_t n_inputs)
{
    return mix_inputs(mix_start(seed, output, element), element, inputs, n_inputs);
}
