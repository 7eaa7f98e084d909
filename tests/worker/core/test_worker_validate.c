/* worker_core_validate() passes on a sound core, and names each fault that a test plants in it.
 * The core has a launched task, a task that waits for it and for a peer, and a fetch from it. */
#include "tests/support/support.h"
#include "worker/core/model/core.h"
#include "worker/core/validate.h"
#include "worker/core/worker_core.h"

enum { LAUNCHED = 1000, WAITING, REMOTE, PEER = 2, SIZE = 256 };

static struct worker_core *core;

static void send_to_scheduler(void *context, const struct message *message)
{
    (void)context, (void)message;
}

static cc_status allocate(void *context, enum tier tier, size_t size, enum block_kind kind,
                          struct pool_block **block)
{
    (void)context, (void)tier, (void)kind;
    static struct pool_block only;
    only.size = size;
    *block = &only;
    return CC_OK;
}

static void free_block(void *context, enum tier tier, struct pool_block *block)
{
    (void)context, (void)tier, (void)block;
}

static void launch(void *context, size_t executor, struct job *job)
{
    (void)context, (void)executor, (void)job;
}

static cc_status send_to_peer(void *context, uint32_t peer, const struct message *message,
                              struct transfer *payload)
{
    (void)context, (void)peer, (void)message, (void)payload;
    return CC_OK;
}

static cc_status never_called(cc_call *call)
{
    (void)call;
    return CC_ERROR_TASK;
}

static void deliver(struct message message)
{
    assert_ok(worker_core_handle_scheduler(core, &message));
    assert_ok(worker_core_dispatch(core));
}

static void set_up(void)
{
    static const struct worker_actions actions = {.send_to_scheduler = send_to_scheduler,
                                                  .allocate = allocate,
                                                  .free = free_block,
                                                  .launch = launch,
                                                  .send_to_peer = send_to_peer};
    struct worker_core_options options = {.name = "worker", .n_threads = 1, .actions = &actions};
    assert_ok(worker_core_create(&options, &core));
    worker_core_set_limits(core, &(struct memory_limits){{MIB}, MIB, "the GPU"});
    assert_ok(worker_core_define(core, 0, "function", never_called, NULL, 0, NULL));
    static const uint64_t sizes[] = {SIZE};
    static const uint64_t inputs[] = {LAUNCHED, REMOTE};
    deliver((struct message){MESSAGE_FETCH, .placed = {REMOTE, SIZE, PEER}});
    deliver((struct message){MESSAGE_RUN, .run = {.id = LAUNCHED, .output_sizes = {sizes, 1}}});
    deliver((struct message){
        MESSAGE_RUN, .run = {.id = WAITING, .inputs = {inputs, 2}, .output_sizes = {sizes, 1}}});
    assert_ok(worker_core_validate(core));
}

/* Each test mends its fault, so the core is sound again. */
static void tear_down(void)
{
    assert_ok(worker_core_validate(core));
    worker_core_destroy(core);
}

static void assert_broken(const char *invariant)
{
    ck_assert_int_eq(worker_core_validate(core), CC_ERROR_PROTOCOL);
    assert_contains(cc_last_error(), invariant);
}

#define ASSERT_MISCOUNT_IS_FOUND(count, invariant) ((count)++, assert_broken(invariant), (count)--)
#define ASSERT_TOTAL_IS_CHECKED(total) ASSERT_MISCOUNT_IS_FOUND(total, #total)

static struct local_object *object_of(uint64_t id)
{
    return id_map_get(&core->store.objects, id);
}

START_TEST(bytes_that_no_object_accounts_for_are_found)
{
    for (enum tier tier = 0; tier <= TIER_MAPPING; tier++) {
        ASSERT_TOTAL_IS_CHECKED(core->memory.used[tier]);
    }
    for (enum tier tier = 0; tier < TIER_DISK; tier++) {
        ASSERT_TOTAL_IS_CHECKED(core->memory.leaving[tier]);
    }
    ASSERT_TOTAL_IS_CHECKED(core->memory.spilled_bytes);
    ASSERT_TOTAL_IS_CHECKED(core->store.reusable_bytes);
    ASSERT_TOTAL_IS_CHECKED(core->store.value_bytes);
    ASSERT_TOTAL_IS_CHECKED(core->loans.bytes);
    ASSERT_TOTAL_IS_CHECKED(core->spilling.loading_bytes);
}
END_TEST

START_TEST(a_count_that_differs_from_its_list_is_found)
{
    ASSERT_TOTAL_IS_CHECKED(core->tasks.count);
    ASSERT_TOTAL_IS_CHECKED(core->executors.n_stream_jobs);
    ASSERT_TOTAL_IS_CHECKED(core->executors.n_thread_jobs);
    ASSERT_TOTAL_IS_CHECKED(core->executors.stream_work);
    ASSERT_TOTAL_IS_CHECKED(core->requests.count);
    ASSERT_TOTAL_IS_CHECKED(core->fetches.n_open_offers);
    ASSERT_TOTAL_IS_CHECKED(core->fetches.n_reserved);
    ASSERT_TOTAL_IS_CHECKED(core->spilling.n_loads);
    ASSERT_TOTAL_IS_CHECKED(core->spilling.n_disk_writes);
    ASSERT_TOTAL_IS_CHECKED(core->memory.n_offered);
    ASSERT_TOTAL_IS_CHECKED(core->memory.n_mappings);
    ASSERT_TOTAL_IS_CHECKED(core->memory.n_host_objects);
    ASSERT_MISCOUNT_IS_FOUND(core->queues.n_constrained, "n_constrained");
    ASSERT_MISCOUNT_IS_FOUND(core->queues.n_needing_memory, "n_needing_memory");
    ASSERT_MISCOUNT_IS_FOUND(object_of(WAITING)->producer->n_unmet, "n_unmet");
}
END_TEST

START_TEST(a_use_of_an_object_that_has_no_user_is_found)
{
    ASSERT_MISCOUNT_IS_FOUND(object_of(REMOTE)->n_pins, "pins == 0");
    ASSERT_MISCOUNT_IS_FOUND(object_of(LAUNCHED)->n_jobs, "jobs == 0");
}
END_TEST

START_TEST(a_task_whose_state_does_not_match_its_queue_or_its_inputs_is_found)
{
    struct local_task *task = object_of(WAITING)->producer;
    task->state = LOCAL_TASK_CONSTRAINED;
    assert_broken("state == (task->state");
    task->state = LOCAL_TASK_READY;
    assert_broken("n_unmet != 0");
    task->state = LOCAL_TASK_WAITING;
}
END_TEST

START_TEST(memory_that_an_unlaunched_task_or_an_unanswered_fetch_holds_is_found)
{
    struct local_object *object = object_of(_i == 0 ? WAITING : REMOTE);
    object->copies[TIER_DEVICE] = object_of(LAUNCHED)->copies[TIER_DEVICE];
    assert_broken(_i == 0 ? "output->copies" : "ARRIVAL_RESERVED");
    object->copies[TIER_DEVICE] = NULL;
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("worker validate");
    TCase *tests = test_case(suite, "worker validate");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, bytes_that_no_object_accounts_for_are_found);
    tcase_add_test(tests, a_count_that_differs_from_its_list_is_found);
    tcase_add_test(tests, a_use_of_an_object_that_has_no_user_is_found);
    tcase_add_test(tests, a_task_whose_state_does_not_match_its_queue_or_its_inputs_is_found);
    tcase_add_loop_test(tests, memory_that_an_unlaunched_task_or_an_unanswered_fetch_holds_is_found,
                        0, 2);
    return suite;
}
