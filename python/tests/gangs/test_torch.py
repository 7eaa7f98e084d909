"""Gangs that use PyTorch: on GPUs with NCCL where it has any, and on the CPU with gloo."""

import itertools
import os
import runpy
import signal
import threading
from datetime import timedelta
from pathlib import Path

import pytest

import support
from conftest import HOST
from cudacluster import LocalCUDACluster, gang, get_client
from support import wait_until

psutil = pytest.importorskip("psutil")
torch = pytest.importorskip("torch")
dist = pytest.importorskip("torch.distributed")

EXAMPLE = Path(__file__).parents[3] / "examples/training/train.py"
N = 3


@pytest.fixture(scope="module", params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return request.param


@pytest.fixture(scope="module")
def shared_cluster(device):
    """The workers import PyTorch only when a task does."""
    on_one_gpu = {"n_workers": 1, "workers_per_gpu": N, "dashboard_address": None}
    with LocalCUDACluster(**(on_one_gpu if device == "cuda" else {"n_workers": N, **HOST})) as made:
        yield made


def pids_of(client):
    client.wait_for_workers(N)
    return set(client.run(os.getpid).values())


@pytest.fixture
def unharmed(client):
    """Checks that no worker had to be replaced, as that of a member that hangs is."""
    before = pids_of(client)
    yield
    assert client.gather(client.submit_gang(gang.size, n_members=N)) == [N] * N
    assert pids_of(client) == before


def die_once(path):
    if not path.exists():
        path.touch()
        os.kill(os.getpid(), signal.SIGKILL)


def test_a_member_that_imports_torch_has_a_group_without_asking(client, device):
    def member():
        import torch
        import torch.distributed as dist

        total = torch.tensor([gang.rank() + 1.0], device=device)
        dist.all_reduce(total)
        return dist.get_rank(), dist.get_world_size(), total.item(), dist.get_backend()

    backend = "gloo" if device == "cpu" else "cpu:gloo,cuda:nccl"
    assert client.gather(client.submit_gang(member)) == [(r, N, 6, backend) for r in range(N)]


def test_code_for_torchrun_runs_and_may_make_its_group_again(client, device):
    def member():
        rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        assert not dist.is_initialized() and os.environ["LOCAL_RANK"] == "0"
        backend, totals = "gloo" if device == "cpu" else "nccl", []
        for options in ({}, {"backend": backend, "rank": rank, "world_size": size}):
            dist.init_process_group(**options)
            total, pair = torch.tensor([rank], device=device), dist.new_group([1, 2])
            if rank != 0:
                dist.all_reduce(total, group=pair)
            totals.append(total.item())
            dist.destroy_process_group()
        return totals

    assert client.gather(client.submit_gang(member)) == [[0, 0], [3, 3], [3, 3]]


def test_gangs_of_different_sizes_follow_each_other_and_leave_nothing(client):
    def member():
        ranks = [None] * dist.get_world_size()
        dist.all_gather_object(ranks, dist.get_rank())
        return ranks

    def is_clean():
        has_threads = any(each.name in ("cc-gang", "cc-store") for each in threading.enumerate())
        has_ports = any(each.status == "LISTEN" for each in psutil.Process().net_connections())
        return not (dist.is_initialized() or "RANK" in os.environ or has_threads or has_ports)

    sizes = [3, 1, 2, 2, 3]
    gangs = [client.submit_gang(member, n_members=size) for size in sizes]
    assert client.gather(gangs) == [[list(range(size))] * size for size in sizes]
    wait_until(lambda: all(client.run(is_clean).values()))
    with pytest.raises(ValueError, match="not been initialized"):
        client.submit(dist.get_rank).result()


def test_a_member_may_return_as_soon_as_it_has_its_groups(client, unharmed):
    def member():
        return dist.get_rank(dist.new_group([0, 1, 2], backend="gloo"))

    assert client.gather([client.submit_gang(member) for _ in range(20)]) == [[0, 1, 2]] * 20


def test_a_group_with_a_store_of_the_members_own_ends_with_it(client, tmp_path):
    def member():
        method = (tmp_path / "store").as_uri()
        dist.init_process_group("gloo", method, rank=gang.rank(), world_size=gang.size())
        dist.all_reduce(total := torch.ones(1))
        return total.item()

    assert client.gather(client.submit_gang(member)) == [N] * N
    assert not any(client.run(dist.is_initialized).values())


def test_a_cluster_on_loopback_listens_nowhere_else(client, device):
    def member():
        dist.all_reduce(torch.ones(1, device=device))
        return {c.laddr.ip for c in psutil.Process().net_connections() if c.status == "LISTEN"}

    assert client.gather(client.submit_gang(member)) == [{"127.0.0.1"}] * N


def test_a_wrong_rank_is_refused_and_the_next_gang_is_not_affected(client):
    with pytest.raises(ValueError, match="rank is 0, and for this member it must be"):
        client.submit_gang(dist.init_process_group, rank=0, world_size=N)[0].result()
    assert client.submit_gang(dist.get_world_size, n_members=1)[0].result() == 1
    assert client.gather(client.submit_gang(dist.get_world_size)) == [N] * N


def test_the_store_answers_as_that_of_pytorch_does(client):
    def exercise(store):
        store.set("a", "x")
        store.append("a", "y")
        answers = [store.get("a"), store.add("n", 2), store.check(["a", "n"]), store.check(["b"])]
        answers += [store.compare_set(key, "xy", "z") for key in ("a", "a", "b")]
        answers += [store.multi_get(["a", "n"]), store.delete_key("a"), store.clone().get("n")]
        with pytest.raises(dist.DistStoreError):
            store.wait(["never"], timedelta(milliseconds=1))
        return answers

    def member():
        return exercise(dist.distributed_c10d._get_default_store())

    assert client.submit_gang(member, n_members=1)[0].result() == exercise(dist.HashStore())


@pytest.mark.parametrize("destroys", [False, True])
def test_the_cause_is_reported_and_not_the_connections_that_it_broke(
    client, device, unharmed, destroys
):
    def member():
        dist.all_reduce(torch.ones(1, device=device))
        try:
            if gang.rank() == 1:
                raise KeyError("the cause")
            dist.all_reduce(total := torch.ones(1, device=device))
            return total.item()
        finally:
            if destroys:
                dist.destroy_process_group()

    for future in client.submit_gang(member):
        with pytest.raises(KeyError, match="the cause"):
            future.result()


def test_a_model_may_be_freed_while_its_gradients_are_being_reduced(client, unharmed):
    def member(failing):
        layers = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(4)))
        model = torch.nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=0.01)
        for step in range(3):
            if (gang.rank(), step) == (failing, 2):
                raise KeyError("the cause")
            model(torch.ones(2, 64)).sum().backward()

    for turn in range(100):
        with pytest.raises(KeyError, match="the cause"):
            client.submit_gang(member, failing=turn % N)[0].result()


def test_a_member_that_returns_early_fails_those_that_wait_for_it(client, unharmed):
    def member():
        support.kept["group"] = dist.distributed_c10d._get_default_group()
        if gang.rank() != 1:
            dist.all_reduce(torch.ones(1))

    with pytest.raises(ValueError, match="return"):
        client.submit_gang(member)[0].result()
    client.run(lambda: support.kept.clear())


def test_cancelling_frees_members_that_wait_for_each_other(client, device, unharmed, tmp_path):
    def member():
        dist.all_reduce(value := torch.ones(1, device=device))
        (tmp_path / str(gang.rank())).touch()
        dist.recv(value, (gang.rank() + 1) % N)

    futures = client.submit_gang(member)
    wait_until(lambda: len(list(tmp_path.iterdir())) == N)
    client.cancel(futures)


def test_cancelling_frees_members_that_never_stop_exchanging(client, unharmed, tmp_path):
    def member(folder):
        for step in itertools.count():
            dist.all_reduce(torch.ones(1))
            if step == 10:
                (folder / str(gang.rank())).touch()

    for turn in range(10):
        (folder := tmp_path / str(turn)).mkdir()
        futures = client.submit_gang(member, n_members=N, folder=folder)
        wait_until(lambda folder=folder: len(list(folder.iterdir())) == N)
        client.cancel(futures)


def test_a_nested_gang_does_not_get_the_group_of_its_parent(client, unharmed):
    def outer():
        dist.init_process_group()
        inner = get_client().submit_gang(dist.get_rank, n_members=1)
        return str(inner[0].exception()), dist.get_world_size()

    for message, size in client.gather(client.submit_gang(outer)):
        assert "another gang is using torch.distributed" in message and size == N


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_collectives_on_futures_keep_tensors(client, device, dtype):
    parts = [torch.arange(r, r + 12, device=device).reshape(2, 6).T for r in range(N)]
    parts = [each.to(getattr(torch, dtype)) for each in parts]
    futures = client.scatter(parts)
    for results, expected in [
        (client.allreduce(futures), [sum(parts)] * N),
        (client.broadcast(futures[2]), [parts[2]] * N),
        (client.allgather(futures), [torch.cat(parts)] * N),
        (client.reduce_scatter(futures, "max"), parts[2].chunk(N)),
        (client.alltoall(futures), map(torch.cat, zip(*(each.chunk(N) for each in parts)))),
    ]:
        torch.testing.assert_close(client.gather(results), list(expected), rtol=0, atol=0)


def test_a_collective_takes_a_parameter(client, device):
    def member():
        return gang.allreduce(torch.nn.Parameter(torch.ones(2, device=device))).tolist()

    assert client.gather(client.submit_gang(member)) == [[N, N]] * N


@pytest.mark.parametrize("victim", [0, 2])
def test_a_death_frees_members_that_wait_only_for_each_other(client, device, tmp_path, victim):
    def member():
        is_first_run = not (tmp_path / "killed").exists()
        dist.all_reduce(total := torch.ones(1, device=device))
        if is_first_run and gang.rank() == victim:
            die_once(tmp_path / "killed")
        if is_first_run:
            dist.recv(total, N - victim - gang.rank())
        return total.item()

    before = pids_of(client)
    assert client.gather(client.submit_gang(member)) == [N] * N
    assert len(pids_of(client) & before) == N - 1


def test_the_example_learns_the_same_weights_through_a_killed_worker(client, tmp_path, capsys):
    train = runpy.run_path(str(EXAMPLE))["train"]
    take_step = train.__globals__["take_step"]

    def take_step_or_die(*arguments):
        support.kept["steps"] = support.kept.get("steps", 0) + 1
        if gang.rank() == 1 and support.kept["steps"] >= 60:
            die_once(tmp_path / "killed")
        return take_step(*arguments)

    before = pids_of(client)
    undisturbed = train(client, N * 40 * 128, 3)
    train.__globals__["take_step"] = take_step_or_die
    torch.testing.assert_close(train(client, N * 40 * 128, 3), undisturbed, rtol=0, atol=0)
    assert len(pids_of(client) & before) == N - 1
    assert float(capsys.readouterr().out.split()[-1]) > 0.9
