/* The input is a value as a flag or a variable gives it. Every option refuses it or prints it in a
 * form that reads back the same, and the parsers of quantities agree with the C library. */
#include "quantity.h"
#include "round_trip.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>

static bool is_close(double value, double expected, double slack)
{
    return fabs(value - expected) <= slack + expected * 1e-14;
}

/* Whatever is accepted of a bare decimal number has that number's value. */
static void check_quantities(const char *text)
{
    char *end;
    double expected = strtod(text, &end);
    bool is_bare = *end == '\0' && strspn(text, "0123456789.eE+-") == strlen(text);
    int integer;
    if (quantity_parse_integer(text, 1, INT_MAX, &integer) == CC_OK) {
        require(integer >= 1 && (!is_bare || is_close(integer, expected, 0)));
    }
    double number;
    if (quantity_parse_number(text, &number) == CC_OK) {
        require(number >= 0 && (!is_bare || is_close(number, expected, 1e-300)));
    }
    if (quantity_parse_duration(text, &number) == CC_OK) {
        require(number >= 0 && number * 1e9 < (double)INT64_MAX);
        require(!is_bare || is_close(number, expected, 1e-9));
    }
    uint64_t bytes;
    if (quantity_parse_bytes(text, &bytes) == CC_OK) {
        require(bytes <= INT64_MAX && (!is_bare || is_close((double)bytes, expected, 0)));
        char plain[24];
        snprintf(plain, sizeof plain, "%" PRIu64, bytes);
        uint64_t again;
        require(quantity_parse_bytes(plain, &again) == CC_OK && again == bytes);
    }
    struct config_size share;
    if (quantity_parse_share(text, &share) == CC_OK && share.kind == CONFIG_SIZE_FRACTION) {
        require(share.fraction > 0 && config_size_bytes(share, INT64_MAX) <= INT64_MAX);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    cc_config *config;
    require(text != NULL && cc_config_create(&config) == CC_OK);
    check_quantities(text);
    for (size_t i = 0; i < option_count; i++) {
        cc_status status = cc_config_set(config, option_table[i].key, text);
        require(status == CC_OK || status == CC_ERROR_CONFIG);
        require(status == CC_OK || strstr(cc_last_error(), option_table[i].key) != NULL);
    }
    require_round_trip(config);
    cc_config_destroy(config);
    free(text);
    return 0;
}
