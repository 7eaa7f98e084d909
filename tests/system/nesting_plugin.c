/* The functions that nesting_plugin.h describes. */
#include "tests/system/nesting_plugin.h"

#include "tests/fake_cuda/test_gate.h"

#include <cudacluster/function.h>

#include <stdatomic.h>
#include <stdlib.h>

static atomic_int n_actors;

static void end_slowly(void *state)
{
    (void)state;
    gate_pass(DESTRUCTOR_GATE);
    n_actors--;
}

static cc_status slow_to_end(cc_call *call)
{
    n_actors++;
    return cc_set_actor(call, NULL, end_slowly);
}

static void tear_down(void *state)
{
    (void)state;
    if (n_actors != 0) {
        abort();
    }
    gate_open(TEAR_DOWN_GATE);
}

static const cc_function functions[] = {
    {"slow_to_end", slow_to_end, slow_to_end, .tear_down = tear_down},
};
CC_PLUGIN(functions)
