"""Seeded cases for fused kernels, which run on the CPU in kernels/ and on a GPU in gpu/.

Each case is compared with NumPy, under Dask's own scheduler where it is a graph.
"""

import math
import operator
import random
import warnings
from functools import partial

import dask
import dask.array as da
import numpy as np

from cudacluster._kernels import native, runs
from cudacluster._kernels.symbolic import operations
from cudacluster._serialization import programs
from cudacluster._serialization.programs import Program, Step

DTYPES = [str(each) for each in operations.NUMBER_TYPES]
REDUCTIONS = [
    *(prefix + name for prefix in ("", "nan") for name in ("sum", "prod", "min", "max")),
    *(prefix + name for prefix in ("", "nan") for name in ("mean", "var", "std")),
    *("moment", "any", "all"),
]


def count_launches():
    return native.module().count_launches()


def on_host(value):
    return value.get() if hasattr(value, "get") else np.asarray(value)


def assert_same(found, expected, note=""):
    """Floats may differ by rounding, and integers not at all."""
    found, expected = on_host(found), on_host(expected)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), note
    if expected.dtype.kind == "f":
        tolerance = 2e-4 if expected.dtype == "f4" else 1e-6 if "32" in note else 1e-11
        np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=note)
    else:
        np.testing.assert_array_equal(found, expected, note)


def values(seed, shape, dtype, has_nan=False):
    """Floats are quarters, so that most sums are exact in any order."""
    generator, kind = np.random.default_rng(seed), np.dtype(dtype).kind
    array = generator.integers(0 if kind in "bu" else -6, 2 if kind == "b" else 7, shape)
    array = np.asarray(array / 4 if kind == "f" else array).astype(dtype)
    if has_nan and kind == "f":
        array[generator.random(shape) < 0.1] = np.nan
    return array


def program_of(n_inputs, *calls, n_outputs=1):
    """A call is a function, the numbers of its arguments, and maybe keywords.

    The inputs have the first numbers, and the results the next. The last results are the outputs.
    """
    functions = [partial(call[0], **call[2]) if call[2:] else call[0] for call in calls]
    first = len(functions)
    steps = [Step(i, tuple(first + each for each in call[1])) for i, call in enumerate(calls)]
    end = first + n_inputs + len(steps)
    return Program(tuple(functions), n_inputs, 0, tuple(steps), tuple(range(end - n_outputs, end)))


def fused(loader, program):
    """Returns a function from the program's inputs to its outputs."""
    rewritten = runs.fuse(loader, program, range(len(program.outputs)))
    return lambda *inputs: programs.evaluate(rewritten, inputs, ())


def unfused(program, *inputs):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return programs.evaluate(program, inputs, ())


# Every ufunc, on the values at the edges of a dtype.


def _edge_values(dtype):
    if dtype.kind == "f":
        return [0.0, -0.0, 0.5, -0.5, 1, -1, 2.5, -3.5, 20, np.inf, -np.inf, np.nan]
    if dtype.kind == "b":
        return [False, True]
    limits = np.iinfo(dtype)
    return [n for n in (0, 1, 2, 7, -1, -2, -7, limits.min, limits.max) if n >= limits.min]


def ufunc_cases(dtype):
    """Yields the names of a few ufuncs, a program that calls them, and all pairs of edge values."""
    dtype = np.dtype(dtype)
    edges = np.array(_edge_values(dtype), dtype)
    names = [name for name, codes in operations.UFUNCS.items() if dtype.kind in "".join(codes)]
    for start in range(0, len(names), 4):
        group = names[start : start + 4]
        calls = [(getattr(np, name), range(getattr(np, name).nin)) for name in group]
        # NumPy refuses a negative exponent of an integer.
        right = edges[edges >= 0] if "power" in group and dtype.kind == "i" else edges
        calls = calls if len(calls) > 1 else calls * 2
        yield group, program_of(2, *calls, n_outputs=len(calls)), (edges[:, None], right)


# Strided operands, of lengths that give each way of dividing a loop among threads.

_SHAPES = [
    (1,), (5000,), (70_001,), (3, 700), (700, 3), (130, 67), (2500, 9), (40, 1100), (9, 33, 17),
    (2, 150, 140), (5, 1, 6, 7),
]  # fmt: skip


def _strided(rng, xp, shape, dtype):
    """Returns equal views on the host and in `xp`, with gaps, reversals and axes in any order."""
    order = rng.sample(range(len(shape)), len(shape))
    steps = [rng.choice([1, 1, 1, 2, -1]) for _ in shape]
    lengths = [1 if rng.random() < 0.1 else shape[axis] for axis in order]
    base = values(rng.randrange(2**32), [n * abs(s) for n, s in zip(lengths, steps)], dtype)
    key, back = tuple(slice(None, None, step) for step in steps), np.argsort(order).tolist()
    return [each[key].transpose(back) for each in (base, xp.asarray(base))]


def loop_case(seed, xp):
    """Returns a program, its inputs on the host, and the same in `xp`."""
    rng = random.Random(seed)
    shape = _SHAPES[seed % len(_SHAPES)]
    axes = tuple(rng.sample(range(len(shape)), rng.randint(0, len(shape))))
    last = (np.sum, [2], {"axis": axes}) if axes else (operator.neg, [2])
    on_both = [_strided(rng, xp, shape, "i8") for _ in range(2)]
    return program_of(2, (operator.sub, [0, 1]), last), *zip(*on_both)


# Random graphs of Dask.


def _uneven_chunks(rng, length):
    cuts = sorted(rng.sample(range(1, length), min(length - 1, rng.choice([0, 1, 2, 4]))))
    return tuple(np.diff([0, *cuts, length]).tolist())


class _Graph:
    """The seed gives the shape of the graph, and the variant only the values in it."""

    def __init__(self, seed, xp, variant):
        self.rng, self.xp, self.variant = random.Random(seed), xp, variant
        self.notes = [f"seed {seed}"]

    def array(self, shape, chunks=None):
        rng = self.rng
        dtype = rng.choice([*DTYPES, "float32", "float64", "float64"])
        data = values([rng.randrange(2**32), self.variant], shape, dtype, rng.random() < 0.3)
        chunks = chunks or tuple(_uneven_chunks(rng, length) for length in shape)
        self.notes.append(f"{dtype} {chunks}")
        convert = partial(self.xp.array, order=rng.choice("CCF"))
        return da.from_array(data, chunks).map_blocks(convert, meta=self.xp.empty(0, dtype))

    def binary(self, x):
        name = self.rng.choice(["add", "mul", "truediv", "lt", "ne", "maximum"])
        self.notes.append(name)
        first = self.rng.randrange(x.ndim)
        other = self.array(x.shape[first:], x.chunks[first:])
        if name == "truediv":
            other = da.where(other == 0, 2, other)
        return getattr(operator, name, np.maximum)(x, other)

    def scalar(self, x):
        forms = [lambda: x + 1, lambda: 0.5 * x, lambda: 2 - x, lambda: x**2]
        return self.rng.choice([*forms, lambda: x.clip(0.5), lambda: x.clip(max=1)])()

    def unary(self, x):
        return self.rng.choice([np.tanh, np.abs, np.sin])(x.astype(self.rng.choice(["f4", "f8"])))

    def where(self, x):
        return da.where(self.array(x.shape, x.chunks) > 0, x, self.rng.choice([1, 0.25]))

    def transpose(self, x):
        return x.transpose(self.rng.sample(range(x.ndim), x.ndim))

    def slice(self, x):
        rng = self.rng
        key = [slice(rng.randrange(n // 3 + 1), None, rng.choice([1, 1, 2])) for n in x.shape]
        key[rng.randrange(x.ndim)] = rng.choice([slice(None, None, -1), slice(-2, None)])
        if x.ndim > 1 and rng.random() < 0.3:
            key[rng.randrange(x.ndim)] = -1
        return x[tuple(key)]

    def concatenate(self, x):
        axis = self.rng.randrange(x.ndim)
        joined = da.concatenate([x, self.array(x.shape, x.chunks)], axis)
        return joined.rechunk({axis: -1}, method="tasks")

    def overlap(self, x):
        depth = min(1, *x.shape)
        return x.map_overlap(np.copy, depth=depth, boundary="none", meta=x._meta)

    def reduce(self, x):
        rng = self.rng
        name, axes = rng.choice(REDUCTIONS), rng.sample(range(x.ndim), rng.randint(1, x.ndim))
        options = {"keepdims": rng.random() < 0.3, "split_every": rng.choice([None, None, 2, 32])}
        if name == "moment":
            options["order"] = 3
        if "prod" in name:
            x = x.astype("f8").clip(-1, 1) if x.dtype.kind == "f" else x
        if "var" in name or "std" in name:
            options["ddof"] = rng.choice([0, 1])
        self.notes.append(f"{name} {axes} {options}")
        return getattr(da, name)(x, axis=tuple(sorted(axes)), **options)


_CHANGES = [
    "binary",
    "binary",
    "scalar",
    "unary",
    "where",
    "transpose",
    "slice",
    "concatenate",
    "overlap",
]


def graph_case(seed, xp, variant=0):
    """Returns a Dask array, and a description of it."""
    graph = _Graph(seed, xp, variant)
    rng = graph.rng
    x = graph.array(tuple(rng.choice([1, 5, 12, 30]) for _ in range(rng.choice([1, 2, 2, 3]))))
    for name in rng.choices(_CHANGES, k=rng.randint(1, 3)):
        x = getattr(graph, name)(x)
        graph.notes.append(f"{name} to {x.dtype}")
    if rng.random() < 0.8 and math.prod(x.shape) > 1:
        x = graph.reduce(x)
    return x, ", ".join(graph.notes)


def by_dask(array):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return dask.compute(array, scheduler="sync")[0]


def check_graphs(client, xp, seeds):
    for seed in seeds:
        array, note = graph_case(seed, xp)
        assert_same(client.compute(array).result(), by_dask(graph_case(seed, np)[0]), note)


def gradient(xp):
    """Returns something like a step of logistic regression, with each kind of product."""
    x = da.from_array(values(0, (900, 20), "f8"), (400, 20)).map_blocks(xp.array, dtype="f8")
    weights = xp.asarray(values(1, 20, "f8"))
    errors = 1 / (1 + np.exp(-x.dot(weights))) - (x[:, 0] > 0)
    return (x.T.dot(errors) + errors @ x + x.T @ x @ weights) / len(x)
