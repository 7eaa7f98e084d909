"""Tasks that are programs: their steps, their outputs, and what a worker keeps between them."""

import operator

import numpy as np
import pytest

from cudacluster._client import submission
from cudacluster._client.future import Future
from cudacluster._serialization.programs import Program, Step, make_list


def run(client, program, inputs=(), parameters=(), key=None, workers=None):
    encoded = submission.encode_program(client, program)
    args, extra = submission.encode_task(client, encoded, parameters, key, inputs=inputs)
    task = submission.describe_task(client.connection, workers=workers)
    return Future(client, submission.submit(client, task, args, [*inputs, *extra]), "program")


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
