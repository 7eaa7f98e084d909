"""Any graph gives what Dask's own scheduler gives, and what tasks share is encoded once."""

import collections
import functools
import gc
import operator
import pickle
import sys
import types
import uuid

import dask
import numpy as np
import pytest
import toolz
from dask._task_spec import Alias, DataNode, Dict, GraphNode, List, Set, Task, TaskRef, Tuple

from cudacluster._client import submission
from cudacluster._dask.exchange.outputs import pick
from cudacluster._dask.submitting import Submitter
from support import pass_gate


def echo():
    """Returns a function that is pickled by value, as workers cannot import this module."""
    return lambda *args, **kwargs: repr((args, kwargs))


LITERALS = [
    *(None, True, False, ..., 0, 255, 256, -1, 2**31, -(2**31) - 1, 2**63, -(2**63), -(2**70)),
    *(0.5, -0.0, float("inf"), float("nan"), 1j, "", "é", "\ud800", "é" * 200, "a" * 300),
    *(b"", b"\xff" * 255, b"a" * 256, bytearray(2), (), [], {}, {1: [2]}, {3}, frozenset()),
    *(slice(None), (slice(1, -2, 3), ..., None), [slice(2**40)], slice(np.int64(1), "a")),
    *([[[[[[[[0]]]]]]]], tuple(range(100)), [["a" * 200] * 9] * 2, range(3)),
    *(np.float32(1), np.int32(1), np.dtype("f4"), np.dtype(">f4"), np.dtype("M8[s]"), np.ones(2)),
]


@pytest.mark.parametrize("pure", [True, False])
def test_literals_arrive_as_they_are(client, pure):
    show = echo()
    graph = {("x", i): Task(("x", i), show, each, k=each) for i, each in enumerate(LITERALS)}
    graph["all"] = Task("all", show, *LITERALS)
    assert client.get(graph, list(graph), pure=pure) == [node() for node in graph.values()]


def test_no_literal_is_taken_for_another(client):
    graphs = [{"x": Task("x", repr, each)} for each in LITERALS]
    held = [client.get(graph, "x", sync=False) for graph in graphs]
    assert client.gather(held) == list(map(repr, LITERALS))


def test_arguments_that_are_one_object_stay_one_and_others_stay_apart(client):
    a, b = [], []
    same = lambda x, y: (x is y, bool(x) and x[0] is y[0])
    pairs = [(a, a), (a, b), ([a], [a]), ([a], [b])]
    graph = {i: Task(i, same, *pair) for i, pair in enumerate(pairs)}
    assert client.get(graph, list(graph)) == [same(*pair) for pair in pairs]


def test_a_method_and_its_argument_share_their_object(client):
    class Model:
        def is_self(self, other):
            return other is self

    model = Model()
    assert client.get({"x": Task("x", model.is_self, model)}, "x")


def test_a_function_and_its_argument_share_their_objects(client):
    def task_of(key, own, given):
        enclosing = lambda model, offset: (model.weights is own.weights) + offset
        return Task(key, enclosing, given, TaskRef("offset"))

    model, equal = (types.SimpleNamespace(weights=np.ones(2)) for _ in range(2))
    graph = {"offset": 10, "apart": task_of("apart", equal, model)}
    graph["shared"] = task_of("shared", model, model)
    graph["bound"] = Task("bound", functools.partial(operator.is_, model), model)
    assert client.get(graph, ["apart", "shared", "bound"]) == [10, 11, True]


def test_a_task_cannot_change_what_a_partial_binds_for_others(client):
    def grow(number, seen):
        seen.append(number)
        return len(seen)

    for bound in ([0], [[0]]):
        function = functools.partial(grow, seen=bound)
        graph = {("x", i): (function, i + 0.5) for i in range(8)}
        assert client.get(graph, list(graph)) == [2] * 8


def test_partials_and_compositions_keep_their_meaning(client):
    show = echo()
    inner = functools.partial(show, 1, [2, 3], a=1, b=(2,))
    functions = [
        inner,
        toolz.compose(str.upper, inner),
        functools.partial(toolz.compose(len, inner)),
    ]
    graph = {i: Task(i, each, 4, b=5, c=6) for i, each in enumerate(functions)}
    assert client.get(graph, list(graph)) == [node() for node in graph.values()]


def test_legacy_graphs_mean_what_they_mean_to_dask(client):
    show, point = echo(), collections.namedtuple("Point", "x y")
    arguments = [
        *("a", "no key", ("b", 0), ("b", 1), ("b", 0.0), 7, 7.0, np.str_("a"), (), []),
        *(["a", ["a", (show, "a")], 1], ("a", 1), [1, (2, [3])], ("a", []), {"a"}, frozenset("z")),
        *({"k": "a"}, {"k": TaskRef("a")}, [{"k": "a"}], {}, TaskRef("a"), [Alias("a")]),
        *(Task(None, show, "a", TaskRef("a")), (show,), (show, (show, ["a"]))),
    ]
    graph = {"a": 1.5, ("b", 0): (abs, -2), 7: "a", "list": ["a", 7], "data": [0, "z"]}
    graph |= {("call", i): (show, each) for i, each in enumerate(arguments)}
    graph |= {("value", i): each for i, each in enumerate(arguments)}
    graph["named"] = (show, point("a", 2), [point(0, 1)])
    nodes = dask._task_spec.convert_legacy_graph(graph)
    keys = [key for key in graph if "TaskRef" not in repr(getattr(nodes[key], "value", None))]
    assert client.get(graph, keys) == list(dask.get(graph, keys))


def test_containers_fused_tasks_and_unknown_nodes(client):
    class Doubled(GraphNode):
        __slots__ = ()

        def __init__(self, key, need):
            self.key, self._dependencies = key, frozenset([need])

        def __call__(self, values):
            return 2 * values[next(iter(self.dependencies))]

    a = TaskRef("a")
    diamond = [
        Task("p", operator.neg, a),
        DataNode("d", 5),
        Task("q", operator.add, TaskRef("p"), TaskRef("d")),
        Task("r", operator.mul, TaskRef("p"), TaskRef("q")),
    ]
    nodes = [
        DataNode("a", 3),
        Task("packed", echo(), List(a, Tuple(a, 1)), Set(a), Dict({"k": a}), List()),
        Task.fuse(Task.fuse(*diamond), Alias("s", "r"), key="fused"),
        Task.fuse(Alias("t", "a"), Alias("u", "t"), key="only aliases"),
        Task.fuse(DataNode("v", [1]), Alias("w", "v"), key="only data"),
        Doubled("doubled", "fused"),
    ]
    graph = {node.key: node for node in nodes}
    assert client.get(graph, list(graph)) == list(dask.get(graph, list(graph)))


@pytest.mark.parametrize("also_wanted", [[], ["split"], ["whole"], ["other count"]])
@pytest.mark.parametrize("count", [1, 3])
def test_picks_take_the_items_of_a_result(client, count, also_wanted):
    split = TaskRef("split")
    nodes = [
        Task("split", tuple, "abc"[:count]),
        Task("last", pick, split, count - 1, count),
        Task("nested", operator.add, *(Task(None, pick, split, 0, count) for _ in range(2))),
        Task("whole", len, split),
        Task("other count", pick, split, 0, count + 1),
    ]
    graph = {node.key: node for node in nodes}
    held = client.get(graph, ["last", "nested"], sync=False)
    keys = ["last", "nested", *also_wanted]
    assert client.get(graph, keys) == list(dask.get(graph, keys))
    assert client.gather(held) == ["abc"[count - 1], "aa"]


def test_a_long_chain_needs_no_deep_stack(client):
    length = 3 * sys.getrecursionlimit()
    parts = [Task(("x", i + 1), operator.add, TaskRef(("x", i)), 1) for i in range(length)]
    graph = {("x", 0): 0, "y": Task.fuse(*parts, key="y")}
    graph |= {("alias", i + 1): ("alias", i) for i in range(length)} | {("alias", 0): "y"}
    assert client.get(graph, ("alias", length)) == length


def test_graphs_that_cannot_run_are_refused(client):
    endless = []
    endless.append(endless)
    with pytest.raises(RecursionError):
        client.get({"x": (len, endless)}, "x")
    for cycle in ({"x": "y", "y": "x"}, {"x": (abs, "x")}, {"x": (abs, "y"), "y": ["x"]}):
        with pytest.raises(RuntimeError, match="cycle through"):
            client.get(cycle, "x")
    for lacking in ({}, {"x": "x"}, {"y": Task("y", abs, TaskRef("x"))}):
        with pytest.raises(KeyError, match="lacks the key 'x'"):
            client.get(lacking, [*lacking] or "x")
    for task in (Task("x", id, sys._getframe()), Task("x", functools.partial(id, sys._getframe()))):
        with pytest.raises((TypeError, pickle.PicklingError), match="pickle"):
            client.get({"x": task}, "x")


@pytest.mark.parametrize("pure", [True, False])
def test_futures_may_be_anywhere_in_a_task(client, pure):
    def graph_of(future):
        return {
            "given": future,
            "data": DataNode("data", {"k": [future]}),
            "argument": Task("argument", abs, future),
            "nested": Task("nested", sum, [future, future]),
            "bound": Task("bound", functools.partial(abs, future)),
            "enclosed": Task("enclosed", lambda: future),
        }

    for n in (1, 2):
        graph = graph_of(client.submit(abs, n))
        assert client.get(graph, list(graph), pure=pure) == [n, {"k": [n]}, n, 2 * n, n, n]


def test_tasks_share_a_program_also_with_those_of_a_later_graph(client, monkeypatch):
    encoded = []
    for name in ("encode_program", "encode_task"):
        original = getattr(submission, name)
        monkeypatch.setattr(
            submission, name, lambda *args, f=original: encoded.append(f.__name__) or f(*args)
        )
    token = uuid.uuid4().hex
    for start in (0, 100):
        function = functools.partial(lambda text, index: text[index], token)
        graph = {("x", i): Task(("x", i), function, slice(start + i)) for i in range(20)}
        assert client.get(graph, list(graph)) == [token[: start + i] for i in range(20)]
        assert encoded == ["encode_program"]


def test_the_first_task_runs_before_the_last_is_encoded(client, gate, monkeypatch):
    def encode_late(self, *args, original=Submitter.encode_task):
        if args[2] == ({"last"},):
            gate.await_arrival()
            gate.open()
        return original(self, *args)

    monkeypatch.setattr(Submitter, "encode_task", encode_late)
    graph = {"first": Task("first", pass_gate, gate.path, 1)}
    graph["last"] = Task("last", lambda first, names: names, TaskRef("first"), {"last"})
    assert client.get(graph, "last") == {"last"}


def test_a_graph_keeps_no_reference_to_its_objects(client):
    key, literal, function = ("x", uuid.uuid4().hex), [uuid.uuid4()], echo()
    fused = Task.fuse(Task("a", function, literal), Task("b", len, TaskRef("a")), key=key)
    graph = {key: fused, "y": (function, key, literal, {"k": literal}), "z": (abs, "z")}

    def counts():
        client.get(graph, "y")
        with pytest.raises(RuntimeError):
            client.get(graph, ["y", "z"])
        gc.collect()
        return [sys.getrefcount(each) for each in (key, literal, literal[0], function, fused)]

    assert counts() == counts()


def test_a_task_with_several_outputs_can_be_retried(client, tmp_path):
    path = tmp_path / "late"
    graph = {("x", i): Task(("x", i), pick, TaskRef("split"), i, 3) for i in range(3)}
    graph["split"] = Task("split", lambda: tuple(path.read_text()))
    graph["joined"] = Task("joined", operator.add, TaskRef(("x", 1)), TaskRef(("x", 0)))
    futures = client.get(graph, ["joined", ("x", 2)], sync=False)
    assert all(isinstance(each.exception(), FileNotFoundError) for each in futures)
    path.write_text("abc")
    client.retry(futures)
    assert client.gather(futures) == ["ba", "c"]
    assert client.recreate_task_locally(futures[1]) == "c"
