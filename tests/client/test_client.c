/* Runs the common cases on host workers. The client spins however few CPUs there are, so that
 * callers take their results themselves. In the other suites it does what the machine allows. */
#include "common/base/clock.h"
#include "tests/client/client_fixture.h"

int64_t always_spin(size_t n_workers) __asm__("__wrap_thread_spin_span");

int64_t always_spin(size_t n_workers)
{
    (void)n_workers;
    return 250 * MICROSECOND;
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("client, with host workers");
    fixture_add_cases(suite, CC_DEVICE_HOST, NULL);
    return suite;
}
