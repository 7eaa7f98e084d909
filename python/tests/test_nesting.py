"""Tasks that are clients, and `run` beside busy workers."""

import ctypes
import threading
import weakref

import pytest

import support
from conftest import HOST
from cudacluster import (
    Client,
    LocalCUDACluster,
    as_completed,
    get_client,
    rejoin,
    secede,
    wait,
    worker_client,
)
from support import pass_gate, wait_until


@pytest.fixture(scope="module")
def one_thread_cluster():
    with LocalCUDACluster(n_workers=1, threads_per_worker=1, **HOST) as cluster:
        yield cluster


@pytest.fixture
def one_thread(one_thread_cluster):
    with Client(one_thread_cluster) as client:
        yield client


def fibonacci(n):
    if n < 2:
        return n
    with worker_client() as client:
        return sum(client.gather(client.map(fibonacci, [n - 1, n - 2])))


def descend(depth):
    return get_client().submit(descend, depth - 1).result() + 1 if depth else 0


def submit_own_key(n_between):
    return relay(n_between, n_between)


def relay(n_left, n_between):
    if n_left == 0:
        return get_client().submit(submit_own_key, n_between, key="own").result()
    return get_client().submit(relay, n_left - 1, n_between).result()


@pytest.mark.parametrize("n_between", [0, 1, 3])
def test_a_task_cannot_wait_for_its_own_key(client, n_between):
    with pytest.raises(ValueError, match="would wait for itself"):
        client.submit(submit_own_key, n_between, key="own").result(timeout=60)


def test_recursion_is_deeper_and_wider_than_the_cluster_has_threads(one_thread, client):
    assert one_thread.submit(descend, 60).result() == 60
    assert one_thread.submit(fibonacci, 10).result() == 55
    assert client.gather(client.map(fibonacci, range(8))) == [0, 1, 1, 2, 3, 5, 8, 13]


def test_every_kind_of_wait_gives_up_the_thread(one_thread):
    def parent():
        client = get_client()
        results = [each.result() for each in as_completed([client.submit(abs, -1)])]
        results.append(len(wait(client.map(abs, [1, 2])).done))
        results.append(type(client.submit(divmod, 1, 0).exception()))
        results.append(client.submit(len, client.scatter(b"x" * 2**20)).result())
        return [*results, *client.run(abs, -5).values()]

    assert one_thread.submit(parent).result() == [1, 2, ZeroDivisionError, 2**20, 5]


def test_a_task_secedes_by_hand_for_a_wait_of_its_own(one_thread):
    def parent(rejoins):
        done = threading.Event()
        child = get_client().submit(abs, -3)
        child.add_done_callback(lambda _: done.set())
        secede()
        secede()
        done.wait()
        if rejoins:
            rejoin()
        return child.result()

    assert one_thread.gather(one_thread.map(parent, [True, False, True])) == [3, 3, 3]


def test_the_workers_client_is_shared_and_stays_open(one_thread):
    def use():
        with get_client() as client, worker_client(separate_thread=False) as same:
            assert client is same is get_client(client.scheduler_info()["address"])
            return client.id, client.submit(abs, -1).result()

    assert one_thread.submit(use).result() == one_thread.submit(use).result()


def test_a_childs_exception_reaches_the_client(one_thread):
    with pytest.raises(ZeroDivisionError):
        one_thread.submit(lambda: get_client().submit(divmod, 1, 0).result()).result()


@pytest.mark.parametrize("call", [secede, rejoin, lambda: worker_client().__enter__()])
def test_outside_a_task_they_raise(call):
    with pytest.raises(ValueError, match="for the thread of a task"):
        call()


def test_compute_in_a_task_uses_the_cluster_even_if_the_task_imports_dask(one_thread):
    pytest.importorskip("dask")

    def compute():
        import dask

        from cudacluster import futures_of

        where = dask.delayed(lambda: threading.get_ident())()
        persisted = where.persist()
        elsewhere = []
        thread = threading.Thread(target=lambda: elsewhere.append(dask.delayed(abs)(-1).compute()))
        thread.start()
        thread.join()
        here = threading.get_ident()
        results = where.compute() != here, where.compute(scheduler="sync") == here
        return *results, len(futures_of(persisted)), persisted.compute() != here, elsewhere

    assert one_thread.submit(compute).result() == (True, True, 1, True, [1])


def test_a_spare_thread_ends_with_what_python_kept_for_it(one_thread):
    class Kept:
        pass

    def child():
        local = support.kept.setdefault("local", threading.local())
        local.value = Kept()
        support.kept["reference"] = weakref.ref(local.value)

    def parent(depth):
        return get_client().submit(parent, depth - 1).result() if depth else child()

    one_thread.submit(parent, 3).result()
    wait_until(lambda: all(one_thread.run(lambda: support.kept["reference"]() is None).values()))


def test_a_threads_python_state_ends_before_its_thread_local_objects_of_cpp(one_thread):
    """PyTorch relies on this order, and frees its DTensor cache without the GIL otherwise."""

    class Kept:
        pass

    def child():
        local = support.kept.setdefault("local", threading.local())
        local.value = Kept()
        reference, libc = weakref.ref(local.value), ctypes.CDLL(None)
        destructor = support.kept["destructor"] = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(
            lambda _: support.kept.update(was_freed=reference() is None)
        )
        libc["__cxa_thread_atexit_impl"](destructor, None, libc.free)

    def parent(depth):
        return get_client().submit(parent, depth - 1).result() if depth else child()

    one_thread.submit(parent, 3).result()
    wait_until(lambda: all(one_thread.run(lambda: "was_freed" in support.kept).values()))
    assert all(one_thread.run(lambda: support.kept["was_freed"]).values())


def test_run_answers_while_every_thread_is_busy(one_thread, gate):
    busy = one_thread.map(pass_gate, [gate.path] * 10)
    gate.await_arrival()
    assert list(one_thread.run(abs, -1).values()) == [1]
    assert list(one_thread.run(len, b"x" * 2**20).values()) == [2**20]
    assert not any(each.done() for each in busy)


def test_a_tree_survives_a_killed_worker(own_client, tmp_path):
    def tree(depth):
        if depth == 0:
            return support.kill_worker_at_third_call(1, tmp_path / "calls")
        return sum(get_client().gather(get_client().map(tree, [depth - 1] * 3)))

    assert own_client.submit(tree, 3).result() == 27
    assert (tmp_path / "calls").stat().st_size > 27
