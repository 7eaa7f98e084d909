/* A recording of the tests' plugin on the testbed, with a model that tells what a launch must give.
 * Its objects are numbered in the order in which they are added. */
#pragma once

#include "tests/plugin/test_plugin.h"
#include "tests/system/values.h"

enum { SCRIPT_MAX_OBJECTS = 1200, SCRIPT_MAX_PORTS = 8, SCRIPT_MAX_READS = 3 };

/* An input, or a step with one output. */
struct line {
    const char *function; /* It is NULL for an input. */
    size_t size;
    size_t reads[SCRIPT_MAX_READS];
    size_t n_reads;
    cc_worker_id worker;
    bool is_replaced; /* Launches replace the step's seed, which is else its number. */
    cc_future placeholder;
};

struct script {
    cc_recording *recording;
    struct line lines[SCRIPT_MAX_OBJECTS];
    size_t n_lines;
    size_t outputs[SCRIPT_MAX_PORTS];
    size_t n_outputs;
};

/* There is one script at a time. Beginning one ends the one before. */
struct script *script_begin(void);
void script_end(void);

/* These return the number of the object that the last line makes. A chain's steps each read the
 * object before them. */
size_t script_add(struct script *script, struct line line);
size_t script_add_chain(struct script *script, const char *function, size_t length);

/* The last object is an output too. */
void script_finish(struct script *script);

/* Launches the script with these inputs. A replaced seed is the step's number plus `shift`. */
void script_launch(const struct script *script, const struct value *const *inputs, uint64_t shift,
                   struct value *outputs);

/* Compares the outputs of a launch, and releases them. */
void script_check(const struct script *script, struct value *outputs);

/* Launches and checks. */
void script_run(const struct script *script, const struct value *const *inputs, uint64_t shift);
