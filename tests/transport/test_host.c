/* Host memory between processes. */
#include "fixture.h"

static const struct setup setups[] = {
    {.tls = "tcp,sm,cuda_copy,cuda_ipc,rc", .route = "/memory"},
    {.tls = "tcp", .route = "tcp/lo"},
    {.tls = "tcp", .with_listener = true, .route = "tcp/lo"},
};

Suite *test_suite(void)
{
    Suite *suite = suite_create("transport_host");
    add_scenarios(suite, setups, COUNT_OF(setups));
    return suite;
}
