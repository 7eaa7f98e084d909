"""Tasks that are programs: their steps, their outputs, and what a worker keeps between them."""

import functools
import operator
import threading
import traceback
import weakref
from collections import OrderedDict

import numpy as np
import pytest
import toolz

import support
from cudacluster._client import submission
from cudacluster._client.batches import Batch
from cudacluster._serialization import pickling
from cudacluster._serialization.programs import Program, Step, make_list
from cudacluster._worker import constants


def run_all(client, program, n_outputs, inputs=(), parameters=(), key=None):
    """The task runs on the first worker, which keeps the program."""
    encoded = submission.encode_program(client, program)
    args, extra = submission.encode_task(client, encoded, parameters, key, inputs=inputs)
    task = submission.describe_task(client.connection, workers=min(client.connection.workers()))
    with Batch(client) as batch:
        first = batch.submit(task, "program", args, [*inputs, *extra], None, [1] * n_outputs)
        return [batch.future(first + index, "program") for index in range(n_outputs)]


def run(client, program, inputs=(), parameters=(), key=None):
    return run_all(client, program, 1, inputs, parameters, key)[0]


def call_of(function, *constants, n_inputs=0, n_parameters=0):
    """Returns a program that calls the function with all its other registers."""
    end = 1 + len(constants) + n_inputs + n_parameters
    step = Step(0, tuple(range(1, end)))
    return Program((function, *constants), n_inputs, n_parameters, (step,), (end,))


def test_steps_read_constants_inputs_parameters_and_results(client):
    steps = Step(0, (3, 4)), Step(1, (5, 2), ("ndigits",))
    program = Program((operator.truediv, round, 2), 1, 1, steps, (6,))
    future = run(client, program, [client.submit(int, 10)], [3], key=("x", 1))
    assert future.result() == 3.33
    assert client.recreate_task_locally(future) == 3.33


@pytest.mark.parametrize("size", [10, 100_000])
def test_constants_and_parameters_may_have_futures_and_be_large(client, size):
    one, two, three = client.map(int, [1, 2, 3])
    texts = [[str(number), two] for number in range(size // 10)]
    program = call_of(make_list, {"a": [one]}, np.arange(size), texts, n_inputs=1, n_parameters=3)
    future = run(client, program, [three], [[two, three], np.ones(size), texts])
    for values in future.result(), client.recreate_task_locally(future):
        assert values[0] == {"a": [1]} and values[3:5] == [3, [2, 3]]
        assert (values[1] == np.arange(size)).all() and values[5].sum() == size
        assert values[2] == values[6] == [[text, 2] for text, _ in texts]


def test_outputs_may_be_any_registers(client):
    program = Program((operator.neg, "same"), 1, 1, (Step(0, (2,)),), (4, 1, 2, 3, 4))
    futures = run_all(client, program, 5, [client.submit(int, 10)], [[3]])
    assert client.gather(futures) == [-10, "same", 10, [3], -10]


@pytest.mark.parametrize("kind", [list, tuple, iter])
def test_a_result_is_spread_over_as_many_outputs_as_it_has_items(client, kind):
    def items(count):
        return kind([np.full(20_000, index) for index in range(count)])

    program = call_of(items, n_parameters=1)._replace(spreads=True)
    arrays = client.gather(run_all(client, program, 3, parameters=[3]))
    assert [array.sum() for array in arrays] == [0, 20_000, 40_000]
    for count, word in (2, "fewer"), (4, "more"):
        with pytest.raises(ValueError, match=f"{word} results than its 3 outputs"):
            run_all(client, program, 3, parameters=[count])[0].result()


def test_a_value_is_dropped_after_its_last_step(client):
    steps = Step(0, ()), Step(1, (3,)), Step(2, (4,)), Step(2, (4,)), Step(1, (2,))
    functions = threading.Event, weakref.ref, lambda reference: reference() is None
    assert client.gather(run_all(client, Program(functions, 0, 0, steps, (5, 6)), 2)) == [True] * 2


def test_a_step_may_be_a_coroutine_and_a_traceback_starts_in_the_step(client):
    async def double(number):
        return 2 * number

    def refuse(number):
        raise KeyError(number)

    program = Program((double, refuse), 0, 1, (Step(0, (2,)), Step(1, (3,))), (4,))
    future = run(client, program, parameters=[4])
    assert future.exception().args == (8,)
    assert [frame.name for frame in traceback.extract_tb(future.traceback())] == ["refuse"]
    with pytest.raises(KeyError, match="8"):
        client.recreate_error_locally(future)


@pytest.mark.parametrize(
    "steps, outputs",
    [((Step(0, (1,)),), (1,)), ((Step(0, ()),), (2,)), ((Step(0, (), ("a",)),), (1,))],
)
def test_a_malformed_program_fails_its_task(client, steps, outputs):
    with pytest.raises(ValueError, match="malformed"):
        run(client, Program((int,), 0, 0, steps, outputs)).result()


n_calls = 0


def functions_that_count():
    """Each of these returns 1, unless it sees what an earlier call has done."""
    number, items, array = 0, [], np.zeros(1)

    def in_global():
        global n_calls
        n_calls += 1
        return n_calls

    def in_namespace():
        globals()["count"] = globals().get("count", 0) + 1
        return globals()["count"]

    def in_cell():
        def inner():
            nonlocal number
            number += 1

        inner()
        return number

    def in_list():
        items.append(0)
        return len(items)

    def in_array():
        array[0] += 1
        return array[0]

    def in_default(seen=[]):  # noqa: B006
        seen.append(0)
        return len(seen)

    def in_attribute():
        in_attribute.count = getattr(in_attribute, "count", 0) + 1
        return in_attribute.count

    def by_imported_code():
        was_wrapped = hasattr(by_imported_code, "__wrapped__")
        functools.update_wrapper(by_imported_code, len)
        return 1 + was_wrapped

    bound, curried = functools.partial(max, 1, 2), toolz.curry(max, default=0)
    composed = toolz.compose(abs, abs)

    def in_partial():
        bound.count = getattr(bound, "count", 0) + 1
        return bound.count

    def in_keywords_of_partial():
        bound.keywords[str(len(bound.keywords))] = 0
        return len(bound.keywords)

    def in_keywords_of_curry():
        curried.keywords["default"] += 1
        return curried.keywords["default"]

    def in_partial_by_imported_code():
        was_wrapped = hasattr(bound, "__wrapped__")
        functools.update_wrapper(bound, len)
        return 1 + was_wrapped

    def in_composition():
        composed.funcs += (abs,)
        return len(composed.funcs) - 1

    class Counter:
        count = 0

    def in_class():
        Counter.count += 1
        return Counter.count

    return [
        *(in_global, in_namespace, in_cell, in_list, in_array, in_default, in_attribute),
        *(by_imported_code, in_class, lambda: in_cell(), in_partial, in_keywords_of_partial),
        *(in_keywords_of_curry, in_partial_by_imported_code, in_composition),
    ]


@pytest.mark.parametrize("function", functions_that_count(), ids=lambda each: each.__name__)
def test_no_task_sees_what_another_did_to_its_function(client, function):
    assert [run(client, call_of(function)).result() for _ in range(3)] == [1, 1, 1]


def grow(container):
    """Adds an item to the innermost container, and returns that one's size."""
    while type(container) is tuple or (len(container) != 0 and type(container) is not np.ndarray):
        container = container["a"] if isinstance(container, dict) else container[0]
    if type(container) is np.ndarray:
        container += 1
        return container.sum()
    container.extend([0]) if type(container) is list else container.update({0: 0})
    return len(container)


def test_no_task_sees_what_another_did_to_its_constants(client):
    values = [], {}, set(), np.zeros(1), ([],), [{"a": []}], OrderedDict()
    with_bound = functools.partial(grow, []), functools.partial(grow, container=([],))
    programs = [call_of(grow, each) for each in values]
    programs += [call_of(each) for each in (*with_bound, toolz.compose(int, with_bound[0]))]
    for program in programs:
        assert [run(client, program).result() for _ in range(3)] == [1, 1, 1], program


def test_constants_that_are_one_object_stay_one(client):
    items = []
    program = call_of(lambda first, second: first is second[0], items, (items,))
    assert [run(client, program).result() for _ in range(2)] == [True, True]


def test_constants_that_cannot_change_are_unpickled_once(client):
    def keep(*values):
        kept = support.kept.setdefault("constants", values)
        return all(map(operator.is_, kept, values))

    scale = 2.5
    values = (1.5, "text"), np.dtype("f4"), functools.partial(np.sum, axis=(0, 1)), slice(1, 2)
    program = call_of(keep, *values, lambda x: np.abs(x) * scale)
    assert [run(client, program).result() for _ in range(2)] == [True, True]


@pytest.mark.parametrize(
    "constant, copies",
    [(np.add, False), (operator.itemgetter(1), False), (np.float32(2), False), ({1: [2]}, True)]
    + [(functools.partial(max, default={0: 1}), True), (toolz.compose(abs, np.sum), False)]
    + [(toolz.curry(np.sum, axis=0), False), (functools.wraps(np.sum)(lambda x: x), False)],
)
def test_the_usual_constants_of_graphs_need_no_unpickling(constant, copies):
    loader = constants.Loader(pickling.dump((constant,)).data)
    assert list(constants.find_makers(loader.load(), loader)) == [0] * copies


def test_a_function_that_its_module_has_replaced_is_found_anew(client):
    def replace():
        support.kept["original"], support.pass_gate = support.pass_gate, lambda *_: "new"

    def restore():
        support.pass_gate = support.kept.pop("original")

    program = call_of(support.pass_gate, "/dev/null", "old")
    assert run(client, program).result() == "old"
    client.run(replace)
    try:
        assert run(client, program).result() == "new"
    finally:
        client.run(restore)


def test_plain_values_pass_from_task_to_task_as_they_are(client):
    read_only = np.arange(3)
    read_only.flags.writeable = False
    grid = np.arange(24.0).reshape(2, 3, 4)
    values = [None, True, False, 0, -1, 0x93, 2**63 - 1, -(2**63), 2**63, 1.5, -0.0, float("nan")]
    values += [1j, "", "é" * 500, b"", b"\x93pyI", bytes(40_000), (), [[1]] * 2, {"a": {1}}]
    values += [list(range(400)), list(range(4000)), np.float32(1), np.bool_(True), {1: read_only}]
    values += [grid, grid.T, grid[:, ::2], grid[:0], grid[0, 0, 0, ...], grid.astype(">i2")]
    values += [grid.astype("M8[s]"), np.broadcast_to(1, (2, 2)), (grid, "text"), np.ones((1,) * 30)]
    made = [run(client, call_of(make_list, n_parameters=1), parameters=[each]) for each in values]
    passed = client.map(lambda value: value, client.map(operator.itemgetter(0), made))
    for value, back in zip(values, client.gather(passed)):
        assert type(back) is type(value)
        if type(value) is np.ndarray:
            np.testing.assert_array_equal(back, value, strict=True)
            assert back.flags.writeable and (
                back.flags.f_contiguous or not value.flags.f_contiguous
            )
        else:
            assert repr(back) == repr(value)


def test_a_function_may_look_at_the_frame_of_its_caller(client):
    assert client.submit(eval, "6 * 7").result() == 42
