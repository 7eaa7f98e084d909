/* The check that the configuration's targets share. */
#ifndef TESTS_FUZZ_ROUND_TRIP_H
#define TESTS_FUZZ_ROUND_TRIP_H

#include "fuzz.h"
#include "settings.h"

#include <string.h>

/* The caller frees it. */
static inline char *printed(const cc_config *config)
{
    json_t *json = config_to_json(config);
    char *text = json_dumps(json, OPTION_JSON_DIGITS);
    require(text != NULL);
    json_decref(json);
    return text;
}

static inline void require_printed_as(const cc_config *config, const char *expected)
{
    char *text = printed(config);
    if (strcmp(text, expected) != 0) {
        fprintf(stderr, "expected %s\nbut got  %s\n", expected, text);
        abort();
    }
    free(text);
}

/* This is how a configuration reaches a worker. */
static inline void require_round_trip(const cc_config *config)
{
    char *text = printed(config);
    json_t *json = json_loads(text, 0, NULL);
    cc_config *restored;
    require(config_from_json(json, &restored) == CC_OK);
    require_printed_as(restored, text);
    cc_config_destroy(restored);
    json_decref(json);
    free(text);
}

#endif
