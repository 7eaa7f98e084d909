/* Answers a task or a put with the objects that its key already stands for. */
#pragma once

#include "scheduler/core/model/state.h"

/* Returns a digest of all that can change the result of a task whose references are valid. */
uint64_t keys_digest_call(const struct scheduler_core *core, const struct message_submit *submit,
                          const struct definition *definition);

/* Returns whether the task's key stands for its own parent, or for a task above that, so that the
 * two would wait for each other. */
bool keys_is_of_ancestor(struct scheduler_core *core, const struct message_submit *submit,
                         uint64_t call);

/* These give the client references under the message's ids, and return true, if the key is known
 * and stands for the same result. */
bool keys_answer_task(struct scheduler_core *core, struct client *client,
                      const struct message_submit *submit, uint64_t call);
bool keys_answer_put(struct scheduler_core *core, struct client *client,
                     const struct message_put *put);

/* Returns NULL unless the key is known, and stands for one object. */
struct object *keys_find(const struct scheduler_core *core, struct bytes text);
