/* The input of fuzz_scheduler: turns, each a byte that tells who speaks and what else happens, and
 * then a message. At the start every line has joined, as the node with its number. */
#ifndef TESTS_FUZZ_CONVERSATION_H
#define TESTS_FUZZ_CONVERSATION_H

enum line { CLIENT = 1, OTHER_CLIENT, WORKER, SECOND_WORKER, THIRD_WORKER, LINE_COUNT = 8 };

enum turn {
    TURN_LINE = LINE_COUNT - 1,
    TURN_HOLDS_DISPATCH = 8,
    TURN_IS_LATE = 16,      /* by a millisecond */
    TURN_IS_VERY_LATE = 32, /* by a third of the heartbeat timeout */
    TURN_DROPS_LINE = 64 + 128
};

#define STREAM_FUNCTION "s"
#define BLOCKING_FUNCTION "b"

#endif
