"""A batch submits a graph's tasks, and owns their results until their last readers."""

import pytest

from cudacluster import Client, wait
from cudacluster._binding import capi
from cudacluster._client import submission
from cudacluster._client.batches import Batch
from support import pass_gate, wait_until


def count_objects(client):
    return client.scheduler_info()["objects"]


@pytest.fixture
def task(client):
    task = submission.describe_task(client.connection)
    task.flags |= capi.TASK_CANCEL_IF_UNUSED
    return task


@pytest.fixture
def blocker(client, gate):
    return client.submit(pass_gate, gate.path)


def test_a_result_lasts_until_its_last_reader(client):
    with Batch(client) as batch:
        slot = batch.add_future(client.put(5), 2)
        assert batch.future(slot, "x").result() == 5
        assert count_objects(client) == 1
        batch.future(slot, "x")
        wait_until(lambda: count_objects(client) == 0)
        with pytest.raises(ValueError, match="all its readers"):
            batch.future(slot, "x")


def test_closing_stops_all_but_what_was_given_out(client, task, blocker):
    with Batch(client) as batch:
        first = batch.submit(task, "first", b"", [blocker], None, [2, 1, 1])
        for index in range(2):
            batch.submit(task, "next", b"", (first + index,), None, 1)
        assert (first, len(batch)) == (0, 5)
        kept = batch.future(first, "kept")
        wait_until(lambda: count_objects(client) == 6)
    wait_until(lambda: count_objects(client) < 5)
    assert kept.status == "pending"
    del kept
    wait_until(lambda: count_objects(client) == 1)
    with pytest.raises(RuntimeError, match="closed"):
        batch.submit(task, "late", b"", [], None, 1)


def test_a_task_that_is_refused_reads_nothing(client, task, blocker):
    with Batch(client) as batch:
        slot = batch.add_future(blocker, 1)
        with pytest.raises(IndexError):
            batch.submit(task, "x", b"", [slot, 7], None, 1)
        with pytest.raises(ValueError, match="args"):
            batch.submit(task, "x", bytes(capi.MAX_ARGS_SIZE + 1), [slot], None, 1)
        with pytest.raises(ValueError, match="output"):
            batch.submit(task, "x", b"", [slot], None, [])
        assert len(batch) == 1
        assert batch.future(slot, "x") is blocker


def test_tasks_with_one_digest_are_one_task(client, task, blocker):
    with Batch(client) as batch:
        for digest in b"\0a", b"\0a", b"\0b":
            batch.submit(task, "é" * 300, b"", [blocker], digest, 1)
        futures = [batch.future(slot, "x") for slot in range(3)]
    handles = [future.__reduce__()[1][0][0] for future in futures]
    assert handles[0] == handles[1] != handles[2]


def test_an_input_may_be_the_future_of_another_client(client, shared_cluster, task):
    with Client(shared_cluster, set_as_default=False) as other, Batch(client) as batch:
        failed = other.submit(int, "x")
        wait(failed)
        reader = batch.future(batch.submit(task, "x", b"", [client.put(1), failed], None, 1), "x")
        with pytest.raises(ValueError, match="invalid literal"):
            reader.result()
        assert batch.future(batch.add_future(other.put(3), 1), "x").client is client
