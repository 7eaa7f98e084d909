/* The test plugin's table and its basic functions. Each is written once, for the steps of the host
 * and of a GPU. */
#include "tests/plugin/loan_functions.h"
#include "tests/plugin/plugin_forms.h"

#include "tests/fake_cuda/test_gate.h"
#include "tests/plugin/service_functions.h"

#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static size_t length_of(const cc_object *object)
{
    return object->size / sizeof(uint64_t);
}

static cc_status mix_output(cc_call *call, const struct steps *steps, uint64_t seed, size_t output)
{
    const cc_object *object = call->outputs[output];
    struct mix_pass pass = {
        .elements = object->data, .length = length_of(object), .seed = seed, .output = output};
    cc_status status = CC_OK;
    size_t next = 0;
    do {
        pass.is_first = next == 0;
        for (pass.n_inputs = 0; pass.n_inputs < INPUTS_PER_PASS && next < call->n_inputs; next++) {
            const cc_object *input = call->inputs[next];
            pass.inputs[pass.n_inputs++] = (struct mix_input){input->data, length_of(input)};
        }
        status = steps->mix(call, &pass);
    } while (status == CC_OK && next < call->n_inputs);
    return status;
}

cc_status mix_outputs(cc_call *call, const struct steps *steps, uint64_t seed)
{
    cc_status status = CC_OK;
    for (size_t i = 0; status == CC_OK && i < call->n_outputs; i++) {
        status = mix_output(call, steps, seed, i);
    }
    return status;
}

cc_status fill_outputs(cc_call *call, const struct steps *steps, uint64_t value)
{
    cc_status status = CC_OK;
    for (size_t i = 0; status == CC_OK && i < call->n_outputs; i++) {
        const cc_object *output = call->outputs[i];
        struct fill_pass pass = {output->data, length_of(output), value};
        status = steps->fill(call, &pass);
    }
    return status;
}

static cc_status mix(cc_call *call, const struct steps *steps)
{
    const struct mix_args *args = call->args;
    if (call->args_size != 0 && call->args_size != sizeof *args) {
        return cc_fail(call, "mix takes a struct mix_args, not %zu bytes", call->args_size);
    }
    return mix_outputs(call, steps, call->args_size != 0 ? args->seed : 0);
}

static cc_status gate(cc_call *call, const struct steps *steps)
{
    const struct gate_args *args = call->args;
    if (call->args_size != sizeof *args || memchr(args->path, '\0', sizeof args->path) == NULL) {
        return cc_fail(call, "gate takes a struct gate_args whose path ends in a NUL");
    }
    cc_status status = steps->wait_at_gate(call, args->path);
    return status == CC_OK ? mix_outputs(call, steps, args->seed) : status;
}

static cc_status stall(cc_call *call, const struct steps *steps)
{
    struct steps waiting_here = *steps;
    waiting_here.wait_at_gate = host_steps.wait_at_gate;
    return gate(call, &waiting_here);
}

static cc_status pid(cc_call *call, const struct steps *steps)
{
    return fill_outputs(call, steps, (uint64_t)getpid());
}

static cc_status spawn(cc_call *call, const struct steps *steps)
{
    pid_t child = 0;
    char *arguments[] = {"sleep", "infinity", NULL};
    int error = posix_spawnp(&child, arguments[0], NULL, NULL, arguments, environ);
    if (error != 0) {
        return cc_fail(call, "cannot start sleep: %s", strerror(error));
    }
    return fill_outputs(call, steps, (uint64_t)child);
}

static cc_status noop(cc_call *call)
{
    (void)call;
    return CC_OK;
}

static cc_status fail(cc_call *call)
{
    const char *message = call->args_size > 0 ? call->args : "";
    return cc_fail(call, "%.*s", (int)call->args_size, message);
}

static cc_status crash(cc_call *call)
{
    (void)call;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    abort();
}

static cc_status endless_host(cc_call *call)
{
    while (pause() != 0) {
    }
    return cc_fail(call, "pause() has succeeded");
}

#define DEFINE_FORM(function, device) \
    static cc_status function##_##device(cc_call *call) \
    { \
        return function(call, &device##_steps); \
    }

#ifdef KERNEL_IMAGE
#define WITH_CUDA(form) form
#define DEFINE_FORMS(function) DEFINE_FORM(function, host) DEFINE_FORM(function, cuda)

static cc_status fault_cuda(cc_call *call)
{
    return cuda_steps.fill(call, &(struct fill_pass){.elements = NULL, .length = 1});
}
#else
#define WITH_CUDA(form) NULL
#define DEFINE_FORMS(function) DEFINE_FORM(function, host)
#endif

#define ON_ANY(form) .host = (form), .cuda = WITH_CUDA(form)
#define FORMS(function) .host = function##_host, .cuda = WITH_CUDA(function##_cuda)

DEFINE_FORMS(mix)
DEFINE_FORMS(gate)
DEFINE_FORMS(stall)
DEFINE_FORMS(pid)
DEFINE_FORMS(spawn)
DEFINE_FORMS(allocate)
DEFINE_FORMS(scratch)
DEFINE_FORMS(update)
DEFINE_FORMS(flaky)
DEFINE_FORMS(ticket)
DEFINE_FORMS(tally)

static uint64_t n_captured_calls;

static cc_status captured_mix(cc_call *call, const struct steps *steps)
{
    n_captured_calls++;
    return mix(call, steps);
}

static cc_status count_calls(cc_call *call, const struct steps *steps)
{
    return fill_outputs(call, steps, n_captured_calls);
}

static cc_status label_length(cc_call *call, const struct steps *steps)
{
    return fill_outputs(call, steps, call->inputs[0]->metadata_size);
}

static cc_status copy_args(cc_call *call)
{
    uint64_t on_stack = ((const struct mix_args *)call->args)->seed;
    return cc_copy(call, call->outputs[0]->data, &on_stack, sizeof on_stack);
}

DEFINE_FORMS(captured_mix)
DEFINE_FORMS(count_calls)
DEFINE_FORMS(label_length)

#ifdef KERNEL_IMAGE
static cc_status waiting_mix(cc_call *call)
{
    cc_status status = mix_cuda(call);
    wait_for_stream(call);
    return status;
}

#define PIPELINED(form) .cuda = (form), .flags = CC_FUNCTION_BLOCKING | CC_FUNCTION_PIPELINED

static cc_status pipelined_mix(cc_call *call)
{
    cc_status status = mix_cuda(call);
    gate_pass(LAUNCH_LOG);
    return status;
}

static cc_status misusing_gate(cc_call *call)
{
    cc_status status = gate_cuda(call);
    return status == CC_OK ? give_back_unborrowed(call) : status;
}

static cc_status marked_gate(cc_call *call)
{
    cc_status status = cc_mark_end(call);
    return status == CC_OK ? gate_cuda(call) : status;
}

static cc_status side_mix(cc_call *call)
{
    return on_side_stream(call, pipelined_mix);
}

static cc_status side_gate(cc_call *call)
{
    return on_side_stream(call, gate_cuda);
}
#endif

static const cc_function functions[] = {
    {.name = "mix", FORMS(mix)},
    {.name = "gate", FORMS(gate)},
    {.name = "pid", FORMS(pid)},
    {.name = "spawn", FORMS(spawn)},
    {.name = "noop", .host = noop, .cuda = WITH_CUDA(noop)},
    {.name = "fail", .host = fail, .cuda = WITH_CUDA(fail)},
    {.name = "crash", .host = crash, .cuda = WITH_CUDA(crash)},
    {.name = "endless", FORMS(endless)},
    {.name = "unrepeatable_gate", FORMS(gate), .flags = CC_FUNCTION_NOT_REPEATABLE},
    {.name = "stall", FORMS(stall)},
    {.name = "blocking_gate", FORMS(stall), .flags = CC_FUNCTION_BLOCKING},
    {.name = "allocate", FORMS(allocate)},
    {.name = "blocking_allocate", FORMS(allocate), .flags = CC_FUNCTION_BLOCKING},
    {.name = "label", .host = label, .cuda = WITH_CUDA(label)},
    {.name = "scratch", FORMS(scratch)},
    {.name = "blocking_scratch", FORMS(scratch), .flags = CC_FUNCTION_BLOCKING},
    {.name = "update", FORMS(update)},
    {.name = "flaky", FORMS(flaky)},
    {.name = "ticket", FORMS(ticket), .set_up = ticket_set_up, .tear_down = ticket_tear_down},
    {.name = "new_tally", .host = new_tally, .cuda = WITH_CUDA(new_tally)},
    {.name = "tally", FORMS(tally)},
    {.name = "blocking_tally", FORMS(tally), .flags = CC_FUNCTION_BLOCKING},
    {.name = "keep_loans", ON_ANY(keep_loans), .flags = CC_FUNCTION_BLOCKING},
    {.name = "stream_keep_loans", ON_ANY(keep_loans)},
    {.name = "return_loans", ON_ANY(return_loans), .flags = CC_FUNCTION_BLOCKING},
    {.name = "adopt_copy", ON_ANY(adopt_copy), .flags = CC_FUNCTION_BLOCKING},
    {.name = "give_back_unborrowed", ON_ANY(give_back_unborrowed), .flags = CC_FUNCTION_BLOCKING},
    {.name = "fail_in_detail", ON_ANY(fail_in_detail)},
    {.name = "captured_mix", FORMS(captured_mix), .flags = CC_FUNCTION_CAPTURABLE},
    {.name = "count_calls", FORMS(count_calls)},
    {.name = "captured_update", FORMS(update), .flags = CC_FUNCTION_CAPTURABLE},
    {.name = "captured_scratch", FORMS(scratch), .flags = CC_FUNCTION_CAPTURABLE},
    {.name = "captured_label", ON_ANY(label), .flags = CC_FUNCTION_CAPTURABLE},
    {.name = "label_length", FORMS(label_length), .flags = CC_FUNCTION_CAPTURABLE},
    {.name = "copy_args", ON_ANY(copy_args), .flags = CC_FUNCTION_CAPTURABLE},
    {.name = "waiting_mix",
     .host = mix_host,
     .cuda = WITH_CUDA(waiting_mix),
     .flags = CC_FUNCTION_CAPTURABLE},
    {.name = "host_only", .host = mix_host},
#ifdef KERNEL_IMAGE
    {.name = "cuda_only", .cuda = mix_cuda},
    {.name = "fault", .cuda = fault_cuda},
    {.name = "use_second_gpu", .cuda = use_second_gpu},
    {.name = "pipelined_mix", PIPELINED(pipelined_mix)},
    {.name = "pipelined_gate", PIPELINED(gate_cuda)},
    {.name = "pipelined_fault", PIPELINED(fault_cuda)},
    {.name = "pipelined_endless", PIPELINED(endless_cuda)},
    {.name = "pipelined_adopt_copy", PIPELINED(adopt_copy)},
    {.name = "misusing_gate", PIPELINED(misusing_gate)},
    {.name = "marked_gate", PIPELINED(marked_gate)},
    {.name = "side_mix", PIPELINED(side_mix)},
    {.name = "side_gate", PIPELINED(side_gate)},
#endif
};

CC_PLUGIN(functions)
