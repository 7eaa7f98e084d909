/* The plugin of the tests of nested tasks and spare threads. Its functions have both forms. */
#pragma once

#include <stdint.h>

#define NESTING_PLUGIN "tests/nesting_plugin.so"

/* The destructor of `slow_to_end`'s actor waits at the first gate. The tear-down of that function
 * opens the second. */
#define DESTRUCTOR_GATE "destructor"
#define TEAR_DOWN_GATE "tear-down"
