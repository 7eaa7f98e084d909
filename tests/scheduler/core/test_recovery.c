/* Tests recovery from lost workers and objects, on a simulated cluster. The simulator itself
 * checks every byte and error. */
#include "tests/simulator/small_cluster.h"
#include "tests/support/support.h"

static struct small_cluster start(size_t n_workers, uint64_t lineage_limit)
{
    return small_cluster_start_with(
        (struct sim_options){1, .lineage_limit = lineage_limit, .allowed_failures = 3}, n_workers,
        (struct sim_worker_options){0});
}

static void expect_value(struct small_cluster *cluster, struct sim_future *future)
{
    size_t before = future->n_gets_done;
    sim_get(future);
    sim_run(cluster->sim);
    ck_assert_int_eq(future->status, CC_OK);
    ck_assert_uint_eq(future->n_gets_done, before + 1);
}

static void replace_all(struct small_cluster *cluster, size_t n_workers)
{
    for (size_t i = 0; i < n_workers; i++) {
        sim_end_worker(cluster->workers[i], SIM_DIE);
        cluster->workers[i] = sim_add_worker(cluster->sim, (struct sim_worker_options){0});
    }
    sim_run(cluster->sim);
}

/* Adds tasks to a chain, and keeps only the future of its new end. */
static struct sim_future *extend_chain(struct small_cluster *cluster, struct sim_future *end,
                                       size_t length)
{
    for (size_t i = 0; i < length; i++) {
        struct sim_future *next =
            SUBMIT(cluster->client, .inputs = {end}, .outputs = {{100}})->outputs;
        if (end != NULL) {
            sim_release(end);
        }
        end = next;
    }
    sim_run(cluster->sim);
    return end;
}

START_TEST(a_chain_is_made_again_from_a_put_that_was_released)
{
    struct small_cluster cluster = start(2, 0);
    struct sim_shape shape = {_i == 0 ? 100 : 3 * MAX_CHUNK_SIZE + 5};
    struct sim_future *end =
        extend_chain(&cluster, sim_put_safely(cluster.client, shape, 1, true), 5000);
    replace_all(&cluster, 2);
    expect_value(&cluster, end);
    ck_assert_uint_eq(cluster.totals->n_reruns, 5000);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(lineage_stays_within_its_limit_in_a_job_that_never_ends)
{
    struct small_cluster cluster = start(1, 64 * KIB);
    struct sim_future *end = NULL;
    for (size_t round = 0; round < 20; round++) {
        end = extend_chain(&cluster, end, 500);
        ck_assert_uint_le(sim_counts(cluster.sim).lineage_bytes, 64 * KIB);
    }
    ck_assert_uint_ge(sim_counts(cluster.sim).lineage_bytes, 32 * KIB);
    struct sim_future *young = extend_chain(&cluster, NULL, 10);
    replace_all(&cluster, 1);
    expect_value(&cluster, young);
    ck_assert_int_eq(end->status, CC_ERROR_LOST);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(an_output_that_survives_is_kept_even_if_its_sibling_cannot_be_made_again)
{
    struct small_cluster cluster = start(2, 0);
    struct sim_future *input = sim_put_safely(cluster.client, (struct sim_shape){MIB}, 1, _i == 0);
    struct sim_task *split =
        SUBMIT(cluster.client, .inputs = {input}, .outputs = {{KIB}, {KIB}}, .n_outputs = 2);
    sim_release(input);
    sim_run(cluster.sim);
    struct sim_worker *other = cluster.workers[split->worker == cluster.workers[0]];
    SUBMIT(cluster.client, .inputs = {&split->outputs[0]}, .workers = {other});
    sim_run(cluster.sim);
    sim_end_worker(split->worker, SIM_DIE);
    sim_run(cluster.sim);
    expect_value(&cluster, &split->outputs[0]);
    ck_assert_int_eq(split->outputs[1].status, _i == 0 ? CC_OK : CC_ERROR_LOST);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(replicas_of_a_put_are_kept_up)
{
    struct small_cluster cluster = start(2, 0);
    struct sim_future *put = sim_put_safely(cluster.client, (struct sim_shape){MIB}, 2, false);
    sim_run(cluster.sim);
    for (size_t i = 0; i < 6; i++) {
        sim_end_worker(cluster.workers[i % 2], SIM_DIE);
        cluster.workers[i % 2] = sim_add_worker(cluster.sim, (struct sim_worker_options){0});
        sim_run(cluster.sim);
    }
    expect_value(&cluster, put);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_deadly_task_kills_no_more_workers_than_it_may_and_its_neighbours_finish)
{
    struct small_cluster cluster = start(1, 0);
    struct sim_task *tasks[200];
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        tasks[i] = SUBMIT(cluster.client, .duration = MICROSECOND, .outputs = {{8}},
                          .crash = i != 100  ? SIM_NO_CRASH
                                   : _i == 0 ? SIM_ABORTS
                                             : SIM_FAULTS);
    }
    sim_run(cluster.sim);
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        cc_status expected = i != 100 ? CC_OK : _i == 0 ? CC_ERROR_LOST : CC_ERROR_DEVICE;
        ck_assert_int_eq(tasks[i]->outputs->status, expected);
    }
    ck_assert_uint_eq(cluster.totals->n_deaths, _i == 0 ? 3 : 2);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_worker_that_retires_hands_over_what_cannot_be_made_again)
{
    struct small_cluster cluster = start(2, 0);
    struct sim_future *objects[3000];
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        objects[i] = SUBMIT(cluster.client, .function = SIM_UNREPEATABLE, .outputs = {{100}},
                            .duration = 10 * MICROSECOND)
                         ->outputs;
    }
    sim_run_for(cluster.sim, 12 * MILLISECOND);
    sim_retire(cluster.workers[0], _i == 0 ? cluster.client : NULL);
    sim_run(cluster.sim);
    ck_assert(sim_worker_has_ended(cluster.workers[0]));
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        expect_value(&cluster, objects[i]);
    }
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(the_last_worker_stays_for_its_objects_unless_it_asks_to_go_itself)
{
    struct small_cluster cluster = start(1, 0);
    struct sim_future *object = extend_chain(&cluster, NULL, 1);
    sim_retire(cluster.workers[0], cluster.client);
    sim_run(cluster.sim);
    ck_assert(!sim_worker_has_ended(cluster.workers[0]));
    object = extend_chain(&cluster, object, 1);
    expect_value(&cluster, object);
    sim_retire(cluster.workers[0], NULL);
    sim_run(cluster.sim);
    ck_assert(sim_worker_has_ended(cluster.workers[0]));
    sim_add_worker(cluster.sim, (struct sim_worker_options){0});
    expect_value(&cluster, object);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_task_outwaits_a_partition_or_fails_when_it_does_not_heal)
{
    struct small_cluster cluster = start(2, 0);
    struct sim_task *made =
        SUBMIT(cluster.client, .outputs = {{100}}, .workers = {cluster.workers[0]});
    sim_run(cluster.sim);
    sim_partition(cluster.workers[0], (_i == 0 ? 20 : 2000) * SECOND);
    struct sim_task *bound =
        SUBMIT(cluster.client, .inputs = {made->outputs}, .workers = {cluster.workers[1]});
    sim_run(cluster.sim);
    ck_assert_int_eq(bound->outputs->status, _i == 0 ? CC_OK : CC_ERROR_LOST);
    ck_assert_uint_lt(cluster.totals->n_messages[MESSAGE_RUN], 100);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(what_a_task_refers_to_is_made_again_for_its_rerun)
{
    struct small_cluster cluster = start(1, 0);
    struct sim_future *referent = SUBMIT(cluster.client, .outputs = {{MIB}})->outputs;
    struct sim_future *result =
        SUBMIT(cluster.client, .duration = SECOND, .reference = referent, .outputs = {{8}})
            ->outputs;
    sim_release(referent);
    sim_run(cluster.sim);
    ck_assert_uint_eq(sim_counts(cluster.sim).n_objects, 1);
    replace_all(&cluster, 1);
    expect_value(&cluster, result);
    ck_assert_uint_eq(cluster.totals->n_reruns, 2);
    ck_assert_uint_eq(sim_counts(cluster.sim).n_objects, 1);
    sim_finish(cluster.sim);
}
END_TEST

/* The chain is made again for the other client, until that gives it up too. */
START_TEST(the_tasks_of_a_dead_client_last_as_long_as_another_needs_them)
{
    enum { LENGTH = 5000 };
    struct small_cluster cluster = start(2, 0);
    struct sim_client *other = sim_add_client(cluster.sim);
    struct sim_future *end = sim_hand_over(extend_chain(&cluster, NULL, LENGTH), other);
    sim_end_client(cluster.client, SIM_DIE);
    replace_all(&cluster, 2);
    expect_value(&cluster, end);
    ck_assert_uint_eq(cluster.totals->n_reruns, LENGTH);

    struct sim_client *third = sim_add_client(cluster.sim);
    sim_run(cluster.sim);
    struct sim_task *slow = SUBMIT(other, .duration = SECOND, .inputs = {end});
    struct sim_task *last = SUBMIT(
        other,
        .inputs = {SUBMIT(other, .inputs = {slow->outputs}, .function = SIM_BLOCKING)->outputs});
    struct sim_future *wanted = sim_hand_over(last->outputs, third);
    sim_end_client(other, SIM_DIE);
    sim_run_for(cluster.sim, SECOND / 4);
    ck_assert_uint_eq(sim_counts(cluster.sim).n_tasks, 3);
    sim_release(wanted);
    sim_run(cluster.sim);
    ck_assert_uint_eq(last->n_calls, 0);
    sim_finish(cluster.sim);
}
END_TEST

/* The slow worker has not heard of the loss, or has not been heard. */
START_TEST(a_lost_object_is_made_again_while_the_worker_of_an_old_reader_is_slow)
{
    struct small_cluster cluster = start(3, 0);
    bool has_finished = _i / 2 != 0;
    struct sim_task *maker = SUBMIT(cluster.client, .duration = SECOND, .outputs = {{MIB}});
    sim_run_for(cluster.sim, has_finished ? 2 * SECOND : SECOND / 2);
    struct sim_worker *slow = cluster.workers[maker->worker == cluster.workers[0]];
    sim_delay_worker(slow, _i % 2 == 0, 20 * SECOND);
    struct sim_task *old_reader = SUBMIT(cluster.client, .duration = 10 * SECOND,
                                         .inputs = {maker->outputs}, .workers = {slow});
    sim_run_for(cluster.sim, MILLISECOND);
    struct sim_worker *third = cluster.workers[maker->worker == cluster.workers[2] ? 1 : 2];
    sim_end_worker(maker->worker, SIM_DIE);
    sim_run_for(cluster.sim, MILLISECOND);
    struct sim_task *new_reader =
        SUBMIT(cluster.client, .inputs = {maker->outputs}, .workers = {third});
    sim_run_for(cluster.sim, 2 * SECOND);
    ck_assert_uint_eq(cluster.totals->n_reruns, 1);
    ck_assert(new_reader->outputs->is_settled && !old_reader->outputs->is_settled);
    expect_value(&cluster, new_reader->outputs);
    expect_value(&cluster, old_reader->outputs);
    ck_assert_uint_eq(cluster.totals->n_reruns, 1);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_reader_that_has_its_input_finishes_though_that_cannot_be_made_again)
{
    struct small_cluster cluster = start(2, 0);
    struct sim_future *put = sim_put_safely(cluster.client, (struct sim_shape){MIB}, 1, false);
    struct sim_task *maker = SUBMIT(cluster.client, .inputs = {put}, .outputs = {{MIB}});
    sim_release(put);
    sim_run(cluster.sim);
    struct sim_worker *other = cluster.workers[maker->worker == cluster.workers[0]];
    sim_delay_worker(other, false, SECOND);
    struct sim_task *reader = SUBMIT(cluster.client, .function = SIM_UNREPEATABLE,
                                     .inputs = {maker->outputs}, .workers = {other});
    sim_run_for(cluster.sim, SECOND / 2);
    sim_end_worker(maker->worker, SIM_DIE);
    sim_run(cluster.sim);
    expect_value(&cluster, reader->outputs);
    ck_assert_uint_eq(cluster.totals->n_reruns, 0);
    sim_finish(cluster.sim);
}
END_TEST

/* The simulator checks the order. The later method loses its input first. */
START_TEST(methods_keep_their_order_when_two_lose_their_inputs)
{
    struct small_cluster cluster = start(3, 0);
    struct sim_worker *home = cluster.workers[0];
    struct sim_future *actor =
        SUBMIT(cluster.client, .makes_actor = true, .workers = {home})->outputs;
    SUBMIT(cluster.client, .duration = 3 * SECOND, .actor = actor);
    sim_run_for(cluster.sim, MILLISECOND);
    struct sim_task *makers[2];
    struct sim_task *methods[20];
    for (size_t i = 0; i < COUNT_OF(makers); i++) {
        makers[i] = SUBMIT(cluster.client, .duration = SECOND, .outputs = {{KIB}});
        sim_run_for(cluster.sim, MILLISECOND);
        ck_assert(makers[i]->worker != NULL && makers[i]->worker != home);
    }
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        methods[i] = SUBMIT(cluster.client, .actor = actor,
                            .inputs = {i % 10 == 0 ? makers[i / 10]->outputs : NULL});
    }
    sim_run_for(cluster.sim, MILLISECOND);
    sim_end_worker(makers[1]->worker, SIM_DIE);
    sim_run_for(cluster.sim, _i * (20 * MICROSECOND));
    sim_end_worker(makers[0]->worker, SIM_DIE);
    sim_run(cluster.sim);
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        ck_assert_int_eq(methods[i]->outputs->status, CC_OK);
    }
    ck_assert_uint_eq(cluster.totals->n_reruns, COUNT_OF(makers));
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_detached_put_that_finishes_after_a_backoff_is_freed)
{
    struct small_cluster cluster = small_cluster_start_with(
        (struct sim_options){1, .is_validated = true}, 2, (struct sim_worker_options){0});
    sim_end_worker(cluster.workers[0], SIM_FREEZE);
    struct sim_future *put = sim_put_safely(cluster.client, (struct sim_shape){MIB}, 2, false);
    sim_detach(put);
    sim_release(put);
    sim_run(cluster.sim);
    ck_assert_uint_eq(sim_counts(cluster.sim).n_objects, 0);
    sim_finish(cluster.sim);
}
END_TEST

/* The client's future has finished, so there is nothing to cancel. */
START_TEST(a_cancel_of_what_is_being_made_again_fails_no_other_clients_future)
{
    struct small_cluster cluster = start(2, 0);
    struct sim_client *other = sim_add_client(cluster.sim);
    struct sim_task *root = SUBMIT(cluster.client, .duration = SECOND, .outputs = {{KIB}});
    struct sim_task *middle = SUBMIT(cluster.client, .inputs = {root->outputs}, .outputs = {{KIB}});
    sim_run(cluster.sim);
    struct sim_future *alias = sim_hand_over(middle->outputs, other);
    struct sim_task *last = SUBMIT(other, .inputs = {alias}, .outputs = {{KIB}});
    sim_release(alias);
    sim_release(middle->outputs);
    sim_run(cluster.sim);
    struct sim_worker *survivor = cluster.workers[root->worker == cluster.workers[0]];
    SUBMIT(other, .inputs = {last->outputs}, .workers = {survivor});
    sim_run(cluster.sim);
    sim_end_worker(root->worker, SIM_DIE);
    sim_run_for(cluster.sim, SECOND / 2);
    sim_cancel(root->outputs);
    sim_run(cluster.sim);
    replace_all(&cluster, 2);
    expect_value(&cluster, last->outputs);
    sim_finish(cluster.sim);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("recovery");
    TCase *tests = test_case(suite, "recovery");
    tcase_add_loop_test(tests, a_chain_is_made_again_from_a_put_that_was_released, 0, 2);
    tcase_add_test(tests, lineage_stays_within_its_limit_in_a_job_that_never_ends);
    tcase_add_loop_test(
        tests, an_output_that_survives_is_kept_even_if_its_sibling_cannot_be_made_again, 0, 2);
    tcase_add_test(tests, replicas_of_a_put_are_kept_up);
    tcase_add_loop_test(
        tests, a_deadly_task_kills_no_more_workers_than_it_may_and_its_neighbours_finish, 0, 2);
    tcase_add_loop_test(tests, a_worker_that_retires_hands_over_what_cannot_be_made_again, 0, 2);
    tcase_add_test(tests, the_last_worker_stays_for_its_objects_unless_it_asks_to_go_itself);
    tcase_add_loop_test(tests, a_task_outwaits_a_partition_or_fails_when_it_does_not_heal, 0, 2);
    tcase_add_test(tests, what_a_task_refers_to_is_made_again_for_its_rerun);
    tcase_add_test(tests, the_tasks_of_a_dead_client_last_as_long_as_another_needs_them);
    tcase_add_loop_test(
        tests, a_lost_object_is_made_again_while_the_worker_of_an_old_reader_is_slow, 0, 4);
    tcase_add_test(tests, a_reader_that_has_its_input_finishes_though_that_cannot_be_made_again);
    tcase_add_loop_test(tests, methods_keep_their_order_when_two_lose_their_inputs, 0, 8);
    tcase_add_test(tests, a_detached_put_that_finishes_after_a_backoff_is_freed);
    tcase_add_test(tests, a_cancel_of_what_is_being_made_again_fails_no_other_clients_future);
    return suite;
}
