"""`submit` and `map` pickle a function once, and must still send it as it is at each call."""

import functools
import math
import operator
import sys
import types

import cloudpickle
import numpy as np
import pytest

import support
from cudacluster import Client, wait
from cudacluster._client import calls, transfers
from cudacluster._serialization import pickling
from support import pass_gate

VALUES = [
    *(None, True, False, 0.0, -0.0, 1.5, math.inf, 5e-324, 1j),
    *(sign * (2**bits + step) for bits in (0, 8, 16, 31, 32, 55, 63, 64) for step in (-1, 0, 1)
      for sign in (1, -1)),
    *(text * n for text in ("a", "é", b"\x93") for n in (0, 1, 127, 128, 255, 256, 9000)),
    *("\ud800", (), (1,), (1, "a", None), (1, 2, 3, 4), ((((((1,),),),),),), [1, [2]], {"a": 1}),
    *(np.float64(1.5), np.str_("a"), types.SimpleNamespace(a=1)),
]  # fmt: skip


def identity(value):
    return value


def describe_call(*args, **kwargs):
    return args, list(kwargs.items())


def open_gate():
    support.kept.pop("gate").open()


def define(text, **variables):
    """Returns the globals of a script, whose functions are pickled by value."""
    namespace = {"__name__": "__main__", **variables}
    exec(text, namespace)  # noqa: S102
    return namespace


def settled_result(client, function, *args):
    """By its third call a function has a template, if it can have one."""
    [result] = {repr(client.submit(function, *args).result()) for _ in range(3)}
    return eval(result)


def test_arguments_and_results_keep_their_types_and_values(client):
    expected = [(type(each), repr(each)) for each in VALUES]
    for futures in client.map(identity, VALUES), [client.submit(identity, v) for v in VALUES]:
        assert [(type(each), repr(each)) for each in client.gather(futures)] == expected


def test_futures_and_keywords_reach_their_places(client, shared_cluster):
    one, two = client.map(abs, [-1, -2])
    with Client(shared_cluster, set_as_default=False) as other:
        three = other.submit(abs, -3)
        calls_and_results = [
            ((one, 5, two, one), {"b": two, "a": 6}, ((1, 5, 2, 1), [("b", 2), ("a", 6)])),
            ((5, one, two, two), {"a": 6, "b": one}, ((5, 1, 2, 2), [("a", 6), ("b", 1)])),
            ((three, [one, two], one), {}, ((3, [1, 2], 1), [])),
            ((), {"a": {"b": two}, "c": one}, ((), [("a", {"b": 2}), ("c", 1)])),
            ((one,) * 200, {}, ((1,) * 200, [])),
        ]
        for args, kwargs, result in calls_and_results * 2:
            assert client.submit(describe_call, *args, **kwargs).result() == result
            mapped = client.map(describe_call, *([each] * 2 for each in args), **kwargs)
            assert client.gather(mapped) == [result] * 2 * bool(args)
    assert client.gather(client.map(operator.neg, [one, 5, two, 6])) == [-1, -5, -2, -6]


@pytest.mark.parametrize(
    "text",
    [
        "from operator import neg as f",
        "from numpy import negative as f",
        "f = lambda x: -x",
        "import math\nSIGN = (-1,)\ndef g(x): return math.copysign(x, *SIGN)\ndef f(x): return g(x)",
        "def f(x: list[int], n=2, *, k=1): return f(x, n - 1) if n else -x * k",
        "import functools\nf = functools.partial(lambda a, x, b: a * x * b, -1, b=1)",
    ],
)
def test_a_function_is_not_pickled_for_each_call(client, monkeypatch, text):
    function = define(text)["f"]
    assert settled_result(client, lambda x: int(function(x)), 3) == -3
    assert client.gather([client.submit(function, 3) for _ in range(2)]) == [-3, -3]
    monkeypatch.setattr(pickling, "dump", None)
    futures = [client.submit(function, each) for each in range(3)]
    monkeypatch.undo()
    assert client.gather(futures) == [0, -1, -2]


@pytest.mark.parametrize(
    ("text", "change"),
    [
        ("x = 1\ndef f(): return x", "x = 2"),
        ("x = [1]\ndef f(): return x[0]", "x[0] = 2"),
        ("x = ([1],)\ndef f(): return x[0][0]", "x[0][0] = 2"),
        ("x = 1\ndef g(): return x\ndef f(): return g()", "x = 2"),
        ("x = 1\ndef f(): return [x for _ in 'a'][0]", "x = 2"),
        ("def f(): return abs(-1)", "abs = lambda x: 2"),
        ("def f(x=1): return x", "f.__defaults__ = (2,)"),
        ("def f(*, x=1): return x", "f.__kwdefaults__['x'] = 2"),
        ("def f(): return f.x\nf.x = 1", "f.x = 2"),
        ("def f(): return 1", "f.__code__ = (lambda: 2).__code__"),
        ("def f(): return len(f.__name__)", "f.__name__ = 'ff'"),
        ("f = (lambda x: lambda: x)(1)", "f.__closure__[0].cell_contents = 2"),
        ("class C: x = 1\ndef f(): return C.x", "C.x = 2"),
        ("class C:\n x = 1\n def f(self): return self.x\nc = C()\nf = c.f", "c.x = 2"),
        ("x = [1]\nf = x.__len__", "x.append(1)"),
        ("x = {1: 1}\nf = partial(x.get, 1)", "x[1] = 2"),
        ("f = partial(lambda x: x, x=1)", "f.keywords['x'] = 2"),
        ("m = ModuleType('m')\nm.x = 1\ndef f(): return m.x", "m.x = 2"),
    ],
)
def test_a_function_goes_as_it_is_at_each_call(client, text, change):
    script = define(text, partial=functools.partial, ModuleType=types.ModuleType)
    assert settled_result(client, script["f"]) == 1
    exec(change, script)  # noqa: S102
    assert settled_result(client, script["f"]) == 2


def test_a_module_goes_by_value_once_it_is_registered(client, monkeypatch):
    module = types.ModuleType("only_in_the_client")
    exec("def f(): return 1", vars(module))  # noqa: S102
    monkeypatch.setitem(sys.modules, module.__name__, module)
    assert isinstance(client.submit(module.f).exception(), ImportError)
    cloudpickle.register_pickle_by_value(module)
    try:
        assert client.submit(module.f).result() == 1
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def test_templates_are_few_and_keep_no_globals_alive(client, monkeypatch):
    monkeypatch.setattr(calls, "_MAX_TEMPLATES", 8)
    futures = [client.submit(lambda n=n: n) for n in range(20) for _ in range(3)]
    assert client.gather(futures) == [n for n in range(20) for _ in range(3)]
    assert len(calls._templates) <= 8
    script = define("def g(): return 1\ndef f(): return g()")
    assert settled_result(client, script["f"]) == 1
    parts = [part for template in calls._templates.values() for part in template.parts]
    assert all(part is not each for part in parts for each in (script, script["f"], script["g"]))


def test_gather_raises_a_failure_while_an_earlier_task_still_runs(client, gate):
    first, second = client.nthreads()
    futures = [
        client.submit(pass_gate, gate.path, workers=first),
        client.submit(int, "x", workers=second),
    ]
    with pytest.raises(ValueError, match="invalid literal"):
        client.gather(futures)


def test_gather_gives_one_value_for_a_future_that_is_there_twice(client):
    future = client.submit(list, "ab")
    first, second = client.gather([future, future])
    assert first == ["a", "b"] and first is second


def test_a_function_is_known_again_after_it_has_been_unpickled(client, monkeypatch):
    """The gateway gets its own copy of the function with each of a stock client's tasks."""
    pickled = cloudpickle.dumps(define("N = 1000.5\ndef f(x): return x + N")["f"])
    assert settled_result(client, cloudpickle.loads(pickled), 1) == 1001.5
    monkeypatch.setattr(pickling, "dump", None)
    future = calls.submit(client, None, cloudpickle.loads(pickled), (2,), {}, key="given")
    monkeypatch.undo()
    assert (future.key, future.result()) == ("given", 1002.5)


def test_a_pure_call_is_another_once_its_function_has_changed(client):
    script = define("x = 1\ndef f(): return x")
    first, again = (client.submit(script["f"], pure=True) for _ in range(2))
    script["x"] = 2
    changed = client.submit(script["f"], pure=True)
    assert first.key == again.key != changed.key
    assert client.gather([first, changed]) == [1, 2]


@pytest.mark.parametrize("size", [1, 65536, 65537])
def test_a_small_result_that_is_awaited_comes_with_its_report(client, gate, monkeypatch, size):
    gets, begin = [], transfers._Get.begin
    monkeypatch.setattr(transfers._Get, "begin", lambda get: gets.append(get.size) or begin(get))

    class Opener:
        """Its value is read after the client has first looked at the other future."""

        def __reduce__(self):
            return open_gate, ()

    support.kept["gate"] = gate
    array = np.arange(size).astype("u1")
    futures = [client.submit(pass_gate, gate.path, array), client.put(Opener())]
    wait(futures[1])
    result, _ = client.gather(futures)
    assert np.array_equal(result, array) and result.flags.writeable
    assert gets == [size] * (size > 65536)


@pytest.mark.parametrize("padding", [0, 20_000])
def test_a_function_shares_its_globals_with_one_among_its_arguments(client, padding):
    script = define("x = 1\ndef sets():\n global x\n x = 5\ndef f(given): given[0](); return x")
    assert settled_result(client, script["f"], [script["sets"], bytes(padding)]) == 5
