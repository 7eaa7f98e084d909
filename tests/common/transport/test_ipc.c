/* CUDA IPC on the driver's double, which counts mappings and frees of memory that is mapped. */
#include "common/base/clock.h"
#include "tests/common/transport/fixture.h"
#include "tests/fake_cuda/fake_cuda.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* More than one of the chunks that go by CUDA IPC. */
#define MANY_CHUNKS (33 * MIB + 1)

static const struct setup setups[] = {
    {.tls = ALL_TLS, .with_gpu = true, .route = "cuda_ipc"},
    {.tls = ALL_TLS, .with_gpu = true, .is_unregistered = true, .route = "cuda_ipc"},
};

static void use_the_double(void)
{
    fake_cuda_use("1");
}

static struct fake_cuda_holder holder_of(pid_t pid)
{
    struct fake_cuda_holder holders[2];
    ck_assert_uint_le(fake_cuda_holders(holders, COUNT_OF(holders)), COUNT_OF(holders));
    return holders[holders[0].pid != pid];
}

static struct fake_cuda_holder ours(void)
{
    return holder_of(getpid());
}

static struct fake_cuda_holder theirs(void)
{
    return holder_of(fixture.remotes[REMOTE].pid);
}

static const char *route(void)
{
    static char text[128];
    ck_assert(transport_describe_route(fixture.node.transport, REMOTE, text, sizeof text));
    return text;
}

/* Returns an allocation of ours, of which the remote has read the first `size` bytes. */
static struct transport_buffer sent_part(size_t size, size_t allocation)
{
    struct transport_buffer whole = node_allocate(&fixture.node, allocation, true);
    struct transport_buffer buffer = whole;
    buffer.size = size;
    node_fill(&fixture.node, &buffer, 0);
    struct outcome outcome = {0};
    fixture_offer(REMOTE, (struct request){.verb = VERB_TAKE, .on_device = true}, &buffer,
                  &outcome);
    assert_ok(fixture_wait(&outcome));
    ck_assert(fixture_next_message()->request.is_intact);
    return whole;
}

static struct transport_buffer sent_buffer(size_t size)
{
    return sent_part(size, size);
}

START_TEST(memory_is_freed_only_when_its_reader_has_unmapped_it_or_died)
{
    fixture_start(&setups[0]);
    struct transport_buffer buffer = sent_buffer(MIB);
    ck_assert_uint_eq(theirs().n_mappings, 1);
    fixture_halt(REMOTE, SIGSTOP);
    node_free(&fixture.node, &buffer);
    transport_progress(fixture.node.transport);
    ck_assert(transport_has_pending_frees(fixture.node.transport));
    ck_assert_uint_eq(ours().device_bytes, MIB);
    if (_i == 0) {
        process_signal(&fixture.remotes[REMOTE], SIGCONT);
    } else {
        fixture_halt(REMOTE, SIGKILL);
        transport_remove_peer(fixture.node.transport, REMOTE);
    }
    TURN_UNTIL(!transport_has_pending_frees(fixture.node.transport));
    ck_assert_uint_eq(ours().device_bytes, 0);
    ck_assert_uint_eq(ours().n_mapped_frees, 0);
}

START_TEST(memory_that_a_silent_peer_maps_outlasts_the_connection)
{
    fixture_start(&setups[0]);
    struct transport_buffer buffer = sent_buffer(MIB);
    fixture_halt(REMOTE, SIGSTOP);
    transport_watch(fixture.node.transport, 100 * MILLISECOND);
    TURN_UNTIL(fixture.n_failures[REMOTE] == 1);
    transport_watch(fixture.node.transport, 0);
    node_free(&fixture.node, &buffer);
    ck_assert(!transport_has_pending_frees(fixture.node.transport));
    ck_assert_uint_eq(ours().device_bytes, MIB);
    if (_i == 1) {
        assert_ok(transport_connect(fixture.node.transport, REMOTE));
    }
    process_signal(&fixture.remotes[REMOTE], SIGCONT);
    TURN_UNTIL(ours().device_bytes == 0);
    ck_assert_uint_eq(ours().n_mapped_frees, 0);
}

START_TEST(memory_that_a_peer_mapped_before_a_renewal_is_freed_after_it)
{
    fixture_start(&setups[0]);
    struct transport_buffer buffer = sent_buffer(MIB);
    assert_ok(transport_renew(fixture.node.transport));
    node_free(&fixture.node, &buffer);
    TURN_UNTIL(ours().device_bytes == 0);
    ck_assert_uint_eq(ours().n_mapped_frees, 0);
    fixture_push(REMOTE, MIB, true, true);
    ck_assert_str_eq(route(), "cuda_ipc");
}

START_TEST(a_peers_memory_is_unmapped_when_the_peer_is_removed)
{
    fixture_start(&setups[0]);
    fixture_ask(REMOTE, (struct request){.verb = VERB_WANT, .on_device = true, .size = MIB});
    struct transport_payload *payload = fixture_next_message()->payload;
    struct transport_buffer buffer = node_allocate(&fixture.node, MIB, true);
    fixture_halt(REMOTE, SIGSTOP);
    struct outcome outcome = {0};
    assert_ok(transport_receive(fixture.node.transport, payload, &buffer, &outcome));
    assert_ok(fixture_wait(&outcome));
    ck_assert_uint_eq(ours().n_mappings, 1);
    transport_remove_peer(fixture.node.transport, REMOTE);
    ck_assert_uint_eq(ours().n_mappings, 0);
    node_free(&fixture.node, &buffer);
}

static const struct {
    size_t size;
    size_t allocation;
} parts[] = {{KIB, 2 * MIB}, {MANY_CHUNKS, GIB + MIB}};

START_TEST(an_applications_buffer_is_read_in_place_and_unmapped_before_the_send_ends)
{
    fixture_start(&setups[1]);
    struct transport_buffer whole = node_allocate(&fixture.node, parts[_i].allocation, true);
    struct transport_buffer part = {(char *)whole.data + MIB, parts[_i].size, true};
    node_fill(&fixture.node, &part, 0);
    struct outcome outcome = {0};
    fixture_offer(REMOTE, (struct request){.verb = VERB_TAKE, .on_device = true}, &part, &outcome);
    assert_ok(fixture_wait(&outcome));
    node_free(&fixture.node, &whole);
    ck_assert_uint_eq(ours().n_mapped_frees, 0);
    ck_assert_uint_eq(ours().device_bytes + ours().pinned_bytes, 0);
    ck_assert(fixture_next_message()->request.is_intact);
}

START_TEST(a_busy_gpu_takes_an_applications_buffer_in_chunks)
{
    fixture_start(&setups[0]);
    bool is_busy = _i;
    transport_set_gpu_busy(fixture.node.transport, is_busy);
    struct request want = {
        .verb = VERB_WANT, .is_unregistered = true, .on_device = true, .size = MANY_CHUNKS};
    fixture_ask(REMOTE, want);
    struct transport_buffer buffer = node_allocate(&fixture.node, MANY_CHUNKS, true);
    struct outcome outcome = {0};
    assert_ok(transport_receive(fixture.node.transport, fixture_next_message()->payload, &buffer,
                                &outcome));
    assert_ok(fixture_wait(&outcome));
    ck_assert(node_matches(&fixture.node, &buffer, 0));
    bool has_mapped_staging = ours().n_mappings != 0;
    ck_assert(has_mapped_staging == is_busy);
    ck_assert_uint_eq(ours().pinned_bytes, 0);
    node_free(&fixture.node, &buffer);
}

START_TEST(managed_memory_and_small_parts_of_large_allocations_are_staged_on_the_gpu)
{
    fixture_start(&setups[_i != 0]);
    fixture.node.is_managed = _i != 2;
    struct transport_buffer buffer = _i != 2 ? sent_buffer(MANY_CHUNKS) : sent_part(MIB, GIB + MIB);
    node_free(&fixture.node, &buffer);
    ck_assert(!transport_has_pending_frees(fixture.node.transport));
    ck_assert_uint_ne(ours().device_bytes, 0);
    fixture_pull(REMOTE, MIB, true, true);
    ck_assert_uint_eq(ours().n_mapped_frees, 0);
    ck_assert_uint_eq(ours().pinned_bytes + theirs().pinned_bytes, 0);
    ck_assert_str_eq(route(), "cuda_ipc");
}

/* A window holds four chunks of 32 MiB, so the last byte has to wait for room. */
START_TEST(a_staged_payload_larger_than_the_window_arrives_whole)
{
    fixture_start(&setups[1]);
    fixture.node.is_managed = true;
    fixture_push(REMOTE, 128 * MIB + 1, true, true);
    ck_assert_uint_eq(ours().pinned_bytes + theirs().pinned_bytes, 0);
    ck_assert_str_eq(route(), "cuda_ipc");
}

/* The first is what GPUs without peer access give: CUDA_ERROR_PEER_ACCESS_UNSUPPORTED. Each fails
 * only once, so a second try would show as a mapping. */
static const char *const refusals[] = {"cuIpcOpenMemHandle#1=217",
                                       "cuIpcGetMemHandle#1=CUDA_ERROR_NOT_SUPPORTED"};

START_TEST(where_cuda_ipc_fails_the_payload_is_staged_and_the_route_says_so)
{
    setenv("FAKE_CUDA_FAIL", refusals[_i / 3], 1);
    fixture_start(&setups[0]);
    fixture.node.is_managed = _i % 3 == 2;
    if (_i % 3 == 0) {
        fixture_pull(REMOTE, 9 * MIB, true, true);
    } else {
        fixture_push(REMOTE, MANY_CHUNKS, true, true);
    }
    assert_contains(route(), "/memory via pinned memory");
    struct transport_buffer buffer = sent_buffer(KIB);
    ck_assert_uint_eq(ours().n_mappings + theirs().n_mappings, 0);
    ck_assert_uint_eq(fixture.n_failures[REMOTE], 0);
    node_free(&fixture.node, &buffer);
}

START_TEST(an_applications_buffer_that_cannot_be_mapped_is_staged_on_the_gpu)
{
    setenv("FAKE_CUDA_FAIL", refusals[_i], 1);
    fixture_start(&setups[1]);
    fixture_push(REMOTE, MANY_CHUNKS, true, true);
    ck_assert_uint_eq(ours().pinned_bytes, 0);
    ck_assert_str_eq(route(), "cuda_ipc");
}

START_TEST(a_mapping_that_lacks_memory_stages_only_that_payload)
{
    setenv("FAKE_CUDA_FAIL", "cuIpcOpenMemHandle#1=CUDA_ERROR_OUT_OF_MEMORY", 1);
    fixture_start(&setups[_i]);
    fixture.node.is_managed = _i == 1;
    fixture_push(REMOTE, MIB, true, true);
    ck_assert_uint_eq(theirs().n_mappings, 0);
    struct transport_buffer buffer = sent_buffer(MIB);
    ck_assert_uint_eq(theirs().n_mappings, 1);
    ck_assert_str_eq(route(), "cuda_ipc");
    node_free(&fixture.node, &buffer);
}

START_TEST(a_full_gpu_stages_an_unregistered_buffer_in_pinned_memory)
{
    fixture_start(&setups[1]);
    fixture.node.is_managed = true;
    setenv("FAKE_CUDA_FAIL", "cuMemAlloc#1=CUDA_ERROR_OUT_OF_MEMORY", 1);
    fixture_push(REMOTE, 8 * MIB, true, true);
    ck_assert_uint_ne(ours().pinned_bytes, 0);
}

static const struct {
    const char *tls;
    bool allows_cuda_ipc;
} lists[] = {{"sm,cuda", true},    {"all", true},        {"^tcp", true},
             {"^cuda_ipc", false}, {"^tcp,cuda", false}, {"sm,cuda_copy", false}};

START_TEST(the_users_ucx_tls_decides_whether_cuda_ipc_is_used)
{
    setenv("UCX_TLS", lists[_i].tls, 1);
    fixture_open(&setups[0]);
    ck_assert(transport_abilities(fixture.node.transport)->has_cuda_ipc ==
              lists[_i].allows_cuda_ipc);
}

Suite *test_suite(void)
{
    if (!fake_cuda_is_built()) {
        test_skip("this build has no CUDA");
    }
    Suite *suite = suite_create("transport_ipc");
    /* The remote sends from slabs, so this one setup has both kinds of sender. */
    add_scenarios(suite, &setups[1], 1, use_the_double);
    TCase *tests = test_case(suite, "mappings");
    tcase_add_checked_fixture(tests, use_the_double, fixture_stop);
    tcase_add_loop_test(tests, memory_is_freed_only_when_its_reader_has_unmapped_it_or_died, 0, 2);
    tcase_add_loop_test(tests, memory_that_a_silent_peer_maps_outlasts_the_connection, 0, 2);
    tcase_add_test(tests, memory_that_a_peer_mapped_before_a_renewal_is_freed_after_it);
    tcase_add_test(tests, a_peers_memory_is_unmapped_when_the_peer_is_removed);
    tcase_add_loop_test(
        tests, an_applications_buffer_is_read_in_place_and_unmapped_before_the_send_ends, 0, 2);
    tcase_add_loop_test(tests, a_busy_gpu_takes_an_applications_buffer_in_chunks, 0, 2);
    tcase_add_loop_test(
        tests, managed_memory_and_small_parts_of_large_allocations_are_staged_on_the_gpu, 0, 3);
    tcase_add_test(tests, a_staged_payload_larger_than_the_window_arrives_whole);
    tcase_add_loop_test(tests, an_applications_buffer_that_cannot_be_mapped_is_staged_on_the_gpu, 0,
                        COUNT_OF(refusals));
    tcase_add_loop_test(tests, where_cuda_ipc_fails_the_payload_is_staged_and_the_route_says_so, 0,
                        3 * COUNT_OF(refusals));
    tcase_add_loop_test(tests, a_mapping_that_lacks_memory_stages_only_that_payload, 0, 2);
    tcase_add_test(tests, a_full_gpu_stages_an_unregistered_buffer_in_pinned_memory);
    tcase_add_loop_test(tests, the_users_ucx_tls_decides_whether_cuda_ipc_is_used, 0,
                        COUNT_OF(lists));
    return suite;
}
