"""Whether something outside a value can change it. These need no cluster."""

import collections
import datetime
import enum
import functools
import pathlib
import re
import types
import weakref

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cudacluster._worker.live.ownership import make_private
from cudacluster._worker.live.templates import Template

MIB = 2**20
TABLE = [0]


class Holder:
    def __init__(self, part):
        self.part = part

    def get(self):
        return self.part


class Sized(Holder):
    def __sizeof__(self):
        return MIB


class Colour(enum.Enum):
    RED = 1


def cell_of(part):
    cells = np.full(5000, None)
    cells[1234] = part
    return cells


def hide_among(items, part):
    items[len(items) // 2 + 1] = part
    return items


# Each case makes a value that leads to the array, and that is private once nothing else has that.
WRAPPERS = {
    "itself": lambda a: a,
    "view": lambda a: {"view": a[1:]},
    "mask": lambda a: np.ma.array(np.zeros(a.nbytes), mask=a.view("?")),
    "memoryview": lambda a: np.frombuffer(memoryview(a)),
    "among numbers": lambda a: [*range(1000), a],
    "among arrays": lambda a: hide_among([np.zeros(1) for _ in range(1000)], a),
    "among lists": lambda a: hide_among([[i] for i in range(20_000)], [a]),
    "among values": lambda a: hide_among({i: Holder(i) for i in range(1000)}, Holder(a)),
    "among keys": lambda a: {Holder(a if i == 501 else i): i for i in range(1000)},
    "deque": lambda a: hide_among(collections.deque([i] for i in range(1000)), [a]),
    "cell": cell_of,
    "column": lambda a: pd.DataFrame({"a": a}, copy=False),
    "index": lambda a: pd.Series(1, pd.Index(a, copy=False)),
    "labels": lambda a: pd.DataFrame([a.copy()], columns=pd.Index(a, copy=False)),
    "level": lambda a: pd.MultiIndex([pd.Index(a, copy=False)], [[0]]),
    "categories": lambda a: pd.Categorical.from_codes([0], pd.Index(a, copy=False)),
    "name": lambda a: pd.Series([1], name=Holder(a)),
    "closure": lambda a: lambda: a,
    "default": lambda a: lambda *, a=a: a,
    "wrapper": lambda a: functools.wraps(cell_of, ("__qualname__",))(lambda: a),
    "partial": lambda a: functools.partial(len, a),
    "method": lambda a: Holder(a).get,
    "native method": lambda a: [a].pop,
    "proxy": lambda a: types.MappingProxyType({"a": a}),
    "sized": Sized,
    "iterator": iter,
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_value_is_private_only_once_nothing_else_holds_a_part(name):
    array = np.arange(900.0)
    box = [WRAPPERS[name](array)]
    assert not make_private(box)
    del array
    assert make_private(box)


def test_a_value_is_not_private_if_a_holder_of_a_part_is_shared():
    pair, part = ([0], 1), [0]

    def closure():
        return part

    for make in (
        lambda: [pair],
        lambda: lambda: part,
        lambda: lambda: TABLE,
        lambda: [closure],
    ):
        box = [make()]
        assert not make_private(box)


@pytest.mark.parametrize("refer", [weakref.ref, weakref.proxy, lambda a: weakref.ref(a, id)])
@pytest.mark.parametrize("make", [lambda: np.zeros(9), lambda: Holder(0), pd.DataFrame])
def test_a_value_is_not_private_while_a_weak_reference_leads_into_it(make, refer):
    box = [[make()]]
    reference = refer(box[0][0])
    assert not make_private(box)
    del reference
    assert make_private(box)


@pytest.mark.parametrize(
    "wrap",
    [
        pa.array,
        lambda a: pa.table({"a": a}),
        lambda a: a.flat,
        lambda a: a.view("i4,i4")[0],
        lambda a: pd.arrays.ArrowExtensionArray(pa.DictionaryArray.from_arrays([0], pa.array(a))),
    ],
)
def test_a_part_that_does_not_tell_whose_memory_it_has_is_not_private(wrap):
    box = [wrap(np.zeros(9))]
    assert not make_private(box)


def test_columns_get_their_own_copies_of_arrow_arrays_once():
    numbers, letters = np.zeros(2), bytearray(b"ab")
    offsets = pa.py_buffer(np.arange(3))
    texts = pa.Array.from_buffers(pa.large_string(), 2, [None, offsets, pa.py_buffer(letters)])
    column, index = map(pd.arrays.ArrowExtensionArray, (pa.array(numbers), texts))
    box = [pd.Series(column, pd.Index(index, copy=False), copy=False)]
    del column, index
    assert make_private(box)
    numbers[:], letters[:] = 7, b"xy"
    assert box[0].to_dict() == {"a": 0, "b": 0}
    copied = pa.array(box[0].array).buffers()[1]
    assert make_private(box) and pa.array(box[0].array).buffers()[1].address == copied.address


def test_constants_and_cycles_leave_a_value_private():
    constants = [Colour.RED, np.dtype("f4"), np.add, len, cell_of, Holder, re, re.compile("a")]
    constants += [(1, ("a", None)), pathlib.Path("a"), datetime.date.min, pd.NA, pd.NaT]
    box = [[*constants, np.random.default_rng(), Holder(None)]]
    box[0][-1].part = box[0]
    weakref.finalize(box[0][-1], int)
    assert make_private(box)


@pytest.mark.parametrize("size", [90, MIB // 2])
@pytest.mark.parametrize(
    "step",
    [
        lambda frame: frame,
        lambda frame: frame.assign(c=frame.a + 1),
        lambda frame: frame[frame.a > 5],
        lambda frame: frame.set_index("a").loc[3:],
        lambda frame: frame.groupby(["b", "a"]).size(),
        lambda frame: frame.astype({"b": "category"}),
    ],
)
def test_what_a_task_makes_of_its_copy_of_a_frame_is_private(step, size):
    template = Template(pd.DataFrame({"a": np.arange(size), "b": "text"}))
    box = [step(template.copy())]
    assert make_private(box)
