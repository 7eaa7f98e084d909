/* Splits a task's arguments. */
#include "python/extension/worker/running/arguments.h"

#include <string.h>

enum { INLINE = 'P', STORED = 'S', IN_LAST_INPUT = '@', KEY = 'K' };

struct header {
    char tag;
    char zeros[3];
    uint32_t number;
    char digest[16];
};

static bool split_key(struct span *rest, struct span *key)
{
    uint32_t size = 0;
    if (rest->size == 0 || rest->data[rest->size - 1] != KEY) {
        return true;
    }
    if (rest->size < sizeof size + 1) {
        return false;
    }
    rest->size -= sizeof size + 1;
    memcpy(&size, rest->data + rest->size, sizeof size);
    if (size > rest->size) {
        return false;
    }
    rest->size -= size;
    *key = (struct span){rest->data + rest->size, size};
    return true;
}

bool arguments_split(const cc_call *call, struct arguments *arguments)
{
    const char *bytes = call->args;
    size_t size = call->args_size;
    if (size == 0 || (bytes[0] != INLINE && bytes[0] != STORED)) {
        *arguments =
            (struct arguments){.parameters = {bytes, size}, .are_parameters_stored = size == 0};
        return true;
    }
    const struct header *header = call->args;
    if (size < sizeof *header) {
        return false;
    }
    size_t start = sizeof *header + (header->tag == INLINE ? header->number : 0);
    if (start > size) {
        return false;
    }
    *arguments = (struct arguments){.digest = {header->digest, sizeof header->digest},
                                    .parameters = {bytes + start, size - start}};
    if (!split_key(&arguments->parameters, &arguments->key)) {
        return false;
    }
    arguments->are_parameters_stored =
        arguments->parameters.size == 1 && bytes[start] == IN_LAST_INPUT;
    return true;
}
