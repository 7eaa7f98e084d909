/* Records a script's lines, and works out their results on the host. */
#include "tests/recording/script.h"

static bool is(const struct line *line, const char *part)
{
    return strstr(line->function, part) != NULL;
}

static struct script only_script;

void script_end(void)
{
    cc_recording_destroy(only_script.recording);
    only_script.recording = NULL;
    only_script.n_lines = only_script.n_outputs = 0;
}

struct script *script_begin(void)
{
    script_end();
    assert_ok(cc_recording_create(testbed.client, &only_script.recording));
    return &only_script;
}

static void record_step(struct script *script, struct line *line, uint64_t seed)
{
    cc_future inputs[SCRIPT_MAX_READS];
    for (size_t i = 0; i < line->n_reads; i++) {
        inputs[i] = script->lines[line->reads[i]].placeholder;
    }
    const struct gate_args gate = {seed, GATE};
    const struct allocate_args allocation = {seed, line->size};
    cc_task task = {CC_TASK_INIT,
                    .function = line->function,
                    .args = &gate,
                    .args_size = is(line, "gate") ? sizeof gate : sizeof(struct mix_args),
                    .inputs = inputs,
                    .n_inputs = line->n_reads,
                    .output_size = line->size,
                    .workers = &line->worker,
                    .n_workers = line->worker != 0};
    if (is(line, "allocate")) {
        task.args = &allocation;
        task.args_size = sizeof allocation;
        task.output_size = CC_SIZE_LATER;
    } else if (is(line, "update")) {
        task.flags = CC_TASK_CONSUME;
        task.output_size = 0;
        line->size = script->lines[line->reads[0]].size;
    }
    assert_ok(cc_record_step(script->recording, &task, &line->placeholder));
}

size_t script_add(struct script *script, struct line line)
{
    ck_assert_uint_lt(script->n_lines, SCRIPT_MAX_OBJECTS);
    if (line.function == NULL) {
        assert_ok(cc_record_input(script->recording, line.size, &line.placeholder));
    } else {
        record_step(script, &line, script->n_lines);
    }
    script->lines[script->n_lines] = line;
    return script->n_lines++;
}

size_t script_add_chain(struct script *script, const char *function, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        size_t last = script->n_lines - 1;
        script_add(script, (struct line){function, script->lines[last].size, {last}, 1});
    }
    return script->n_lines - 1;
}

void script_finish(struct script *script)
{
    cc_future outputs[SCRIPT_MAX_PORTS];
    script->outputs[script->n_outputs++] = script->n_lines - 1;
    for (size_t i = 0; i < script->n_outputs; i++) {
        outputs[i] = script->lines[script->outputs[i]].placeholder;
    }
    assert_ok(cc_recording_finish(script->recording, outputs, script->n_outputs));
}

static uint64_t *model_step(const struct script *script, const struct line *line, uint64_t seed,
                            uint64_t *const *objects)
{
    struct mix_input inputs[SCRIPT_MAX_READS];
    for (size_t i = 0; i < line->n_reads; i++) {
        size_t read = line->reads[i];
        inputs[i] = (struct mix_input){objects[read], script->lines[read].size / sizeof(uint64_t)};
    }
    uint64_t *elements = calloc(line->size + 1, 1);
    for (size_t i = 0; i < line->size / sizeof *elements; i++) {
        elements[i] = is(line, "copy_args") ? seed
                      : is(line, "scratch") ? mix_step(mix_start(seed, 0, i), mix_start(seed, 0, i))
                                            : mix_element(seed, 0, i, inputs, line->n_reads);
    }
    return elements;
}

void script_launch(const struct script *script, const struct value *const *inputs, uint64_t shift,
                   struct value *outputs)
{
    static uint64_t *objects[SCRIPT_MAX_OBJECTS];
    static uint64_t seeds[SCRIPT_MAX_OBJECTS];
    static cc_step_args args[SCRIPT_MAX_OBJECTS];
    cc_future futures[SCRIPT_MAX_PORTS];
    cc_launch_options options = {CC_LAUNCH_OPTIONS_INIT, .inputs = futures, .args = args};
    for (size_t i = 0; i < script->n_lines; i++) {
        const struct line *line = &script->lines[i];
        if (line->function == NULL) {
            objects[i] = inputs[options.n_inputs]->elements;
            futures[options.n_inputs] = inputs[options.n_inputs]->future;
            options.n_inputs++;
            continue;
        }
        seeds[i] = i + (line->is_replaced ? shift : 0);
        if (seeds[i] != i) {
            args[options.n_args++] = (cc_step_args){line->placeholder, &seeds[i], sizeof *seeds};
        }
        objects[i] = model_step(script, line, seeds[i], objects);
    }
    assert_ok(cc_launch(script->recording, &options, futures));
    for (size_t i = 0; i < script->n_outputs; i++) {
        size_t object = script->outputs[i];
        outputs[i] = (struct value){futures[i], script->lines[object].size, objects[object]};
        objects[object] = NULL;
    }
    for (size_t i = 0; i < script->n_lines; i++) {
        free(script->lines[i].function != NULL ? objects[i] : NULL);
    }
}

void script_check(const struct script *script, struct value *outputs)
{
    for (size_t i = 0; i < script->n_outputs; i++) {
        value_check(&outputs[i]);
        assert_ok(cc_release(testbed.client, outputs[i].future));
        free(outputs[i].elements);
    }
}

void script_run(const struct script *script, const struct value *const *inputs, uint64_t shift)
{
    struct value outputs[SCRIPT_MAX_PORTS];
    script_launch(script, inputs, shift, outputs);
    script_check(script, outputs);
}
