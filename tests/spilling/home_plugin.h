/* The plugin of the cases about host objects and views. Each function has both forms.
 *
 *   Function      Arguments   Does
 *   make_on_host  slice_args  Makes a host object of that size, as `mix` would with no seed or
 * input locate        any         Gives its output a `location` of its first input as metadata
 *   slice         slice_args  Makes its output that part of that input
 *   invert        any         Inverts the bytes of the host object that it consumes, and locates it
 *   keep          any         Keeps its input on loan
 *   return_kept   any         Copies the latest loan to its output, and gives it back
 *
 * All are blocking, and read at home. plain_locate, plain_slice and plain_keep are only blocking,
 * and stream_slice and stream_make_on_host are neither. */
#pragma once

#include <cudacluster/function.h>

#define HOME_PLUGIN "tests/home_plugin.so"

struct slice_args {
    size_t offset;
    size_t size;
    size_t input;
};

struct location {
    cc_device device;
    uintptr_t address;
};
