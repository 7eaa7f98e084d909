/* The plugin of the tests of collectives. Its function "member" has both forms, and takes part in
 * operations from its input to its output, as its member_args say. */
#pragma once

#include <cudacluster/collective.h>

#define MEMBER_PLUGIN "tests/member_plugin.so"

/* A member with `passes_gates` passes these before its first operation and after its last. */
#define BEGIN_GATE "begin"
#define END_GATE "end"

/* A member that only awaits its abort opens this gate once its handler has been called. */
#define ABORT_GATE "abort"

enum member_conduct {
    MEMBER_TAKES_PART,
    MEMBER_RETURNS_AT_ONCE,
    MEMBER_FAILS_AT_ONCE,
    MEMBER_AWAITS_ABORT,
    MEMBER_HIDES_FAILURE, /* It writes the errors of two tries to "rank-N", and succeeds. */
    MEMBER_CALLS_NCCL,    /* It sums uint32 by NCCL's own call, or by ours if there is no NCCL. */
    MEMBER_NESTS_GANG     /* Between two operations, rank 0 has a broadcast run on all ranks. */
};

struct member_args {
    cc_collective collective; /* The member sets the buffers and the layout. */
    char layout[16];
    enum member_conduct conduct;
    size_t output_size;
    bool is_in_place;
    /* After the first operation come so many more, in which the input of rank 0 is its output. */
    unsigned n_more_rounds;
    bool synchronizes; /* It waits for its stream after each operation. */
    bool passes_gates;
    char gate_prefix[16];
};
