"""Each reader's own copy of a value, and the estimate of its size. These need no cluster."""

import collections
import dataclasses
import enum
import os
import pickle
import sqlite3
import tempfile
import threading
import weakref

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cudacluster._serialization import arrays, codec
from cudacluster._serialization.arrays import Layout
from cudacluster._worker.live import addresses
from cudacluster._worker.live.ownership import make_private
from cudacluster._worker.live.survey import Survey
from cudacluster._worker.live.templates import Template

MIB = 2**20


class Model:
    n_unpickled = 0

    def __init__(self):
        self.weights, self.names = np.zeros(MIB), ["a", ["b"]]
        self.itself = self

    def __setstate__(self, state):
        Model.n_unpickled += 1
        self.__dict__.update(state)


@dataclasses.dataclass(slots=True, frozen=True)
class Slotted:
    items: list


class Table(dict):
    pass


class Colour(enum.Enum):
    RED = 1


class Sentinel:
    def __reduce__(self):
        return "SENTINEL"


SENTINEL = Sentinel()


def closure(size=9):
    table = np.zeros(size)
    return lambda: table


# Each case makes a value, and finds a list or an array inside it.
CASES = {
    "array": (lambda: np.zeros(MIB), lambda v: v),
    "fortran": (lambda: np.zeros((900, 900), order="F"), lambda v: v[3]),
    "strided": (lambda: np.zeros(MIB)[::3], lambda v: v),
    "read-only": (lambda: np.frombuffer(bytes(800)), lambda v: v),
    "broadcast": (lambda: np.broadcast_to(0, MIB), lambda v: v),
    "records": (lambda: np.zeros(MIB, "i4,f8"), lambda v: v["f1"]),
    "masked": (lambda: np.ma.zeros(9000), lambda v: v.data),
    "objects": (lambda: np.array([{}, [0]], object), lambda v: v[1]),
    "long list": (lambda: [0] * 5000, lambda v: v),
    "nested": (lambda: {"a": [([0], i) for i in range(500)]}, lambda v: v["a"][7][0]),
    "bytearray": (lambda: [bytearray(9000)], lambda v: v[0]),
    "deque": (lambda: collections.deque([[0]]), lambda v: v[0]),
    "model": (Model, lambda v: v.itself.weights),
    "slots": (lambda: Slotted([0]), lambda v: v.items),
    "dict subclass": (lambda: Table(a=[0]), lambda v: v["a"]),
    "closure": (closure, lambda v: v()),
    "frame": (lambda: pd.DataFrame({"a": np.zeros(MIB), "b": "text"}), lambda v: v["a"].array),
    "small frame": (lambda: pd.DataFrame({"a": np.zeros(9), "b": "text"}), lambda v: v["a"].array),
    "series": (lambda: pd.Series([0, 1], dtype="Int64"), lambda v: v.array),
    "index": (lambda: pd.DataFrame({"a": 1}, index=[0, 5, 6]), lambda v: v.index._values),
    "cells": (lambda: pd.DataFrame({"a": [[0], [1]]}), lambda v: v["a"][0]),
    "beside a lock": (
        lambda: {"lock": threading.Lock(), "m": Slotted([0])},
        lambda v: v["m"].items,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_copy_is_writable_and_its_readers_own(name):
    make, find = CASES[name]
    template = Template(make())
    first, second = template.copy(), template.copy()
    find(first)[0] = 7
    assert (find(first)[0], find(second)[0], find(template.copy())[0]) == (7, 0, 0)
    assert type(first) is type(make())


def test_a_copy_keeps_the_shape_of_the_value_and_is_not_unpickled():
    long, array = [0] * 100, np.zeros(9)
    singletons = [Colour.RED, SENTINEL, pd.NA, np.add, Model, os]
    copy = Template([long, long, array, array, Model(), singletons]).copy()
    assert copy[0] is copy[1] and copy[2] is copy[3] and copy[4].itself is copy[4]
    assert all(ours is theirs for ours, theirs in zip(copy[5], singletons, strict=True))
    assert Model.n_unpickled == 0


class Network:
    """Has parts that pickling would break, and so makes them again."""

    def __init__(self, derive):
        self.__setstate__((np.zeros(9), derive))

    def __getstate__(self):
        return self.weights, self.derive

    def __setstate__(self, state):
        self.weights, self.derive = state
        self.derived = self.derive(self.weights)


def test_a_copy_has_the_views_and_addresses_that_its_class_restores():
    copy = Template(Network(lambda weights: weights[3:])).copy()
    assert np.shares_memory(copy.weights, copy.derived)
    for derive in (id, lambda a: a.ctypes.data, lambda a: dict.fromkeys(range(id(a), id(a) + 99))):
        copy = Template(Network(derive)).copy()
        assert copy.derived == derive(copy.weights)


def test_a_low_address_is_known_where_the_heap_lies_there(monkeypatch):
    monkeypatch.setattr(addresses, "heap", lambda: range(2**20, 2**21))
    copy = Template(Network(lambda weights: 2**20 + id(weights) % 2**20)).copy()
    assert copy.derived == 2**20 + id(copy.weights) % 2**20


def test_a_copy_has_its_own_names_of_fields():
    value = np.zeros(9, "i4,f8")
    template = Template(value)
    value.dtype.names = template.copy().dtype.names = "a", "b"
    assert template.copy().dtype.names == ("f0", "f1")


class Refusal(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code}: {reason}")
        self.code = code


class Vertex:
    def __init__(self, name):
        self.name, self.neighbours = name, set()
        self.neighbours.add(self)

    def __hash__(self):
        return hash(self.name)


def test_what_pickles_but_does_not_unpickle_still_reaches_each_reader():
    assert Template([Refusal(4, "no")]).copy()[0].code == 4
    vertex = Template(Vertex("a")).copy()
    assert vertex in vertex.neighbours


def test_what_cannot_be_pickled_is_shared_whole():
    parts = [threading.Event(), sqlite3.connect(":memory:"), (i for i in "ab")]
    copy = Template(parts).copy()
    assert copy is not parts and all(a is b for a, b in zip(copy, parts, strict=True))


def test_what_a_finalizer_owns_lasts_as_long_as_the_template():
    template = Template(tempfile.TemporaryDirectory())
    path = template.copy().name
    assert os.path.isdir(path)
    with pytest.warns(ResourceWarning):
        del template
    assert not os.path.exists(path)


def private_memory():
    with open("/proc/self/status") as status:
        return sum(int(line.split()[1]) for line in status if line.startswith("RssAnon")) * 1024


def test_copies_of_a_large_array_take_no_memory_and_no_descriptors():
    template = Template(np.ones(4 * MIB))
    memory, n_descriptors = private_memory(), len(os.listdir("/proc/self/fd"))
    copies = [template.copy() for _ in range(20)]
    assert [copy.sum() for copy in copies] == [4 * MIB] * 20
    assert private_memory() - memory < 32 * MIB
    assert len(os.listdir("/proc/self/fd")) == n_descriptors


SIZED = {
    "array": lambda: np.zeros(MIB),
    "arrays": lambda: [np.zeros(1000) for _ in range(1000)],
    "one array many times": lambda: [np.zeros(MIB)] * 200,
    "texts": lambda: {f"{i:0500}": f"{i:0500}" for i in range(8000)},
    "objects": lambda: np.array([bytes(1000) + b"%d" % i for i in range(8000)], object),
    "model": Model,
    "frame": lambda: pd.DataFrame({"a": np.zeros(MIB // 2), "b": "text" * 2}),
    "arrow": lambda: pa.table({"a": pa.array(range(MIB))}),
    "closure": lambda: closure(MIB),
    "array among numbers": lambda: {**dict.fromkeys(range(1000), 0), "a": np.zeros(MIB)},
    "categories": lambda: pd.Series([f"{i:01000}" for i in range(8000)], dtype="category"),
    "index": lambda: pd.Series(0, pd.Index([f"{i:01000}" for i in range(8000)], object)),
    "mask": lambda: np.ma.array(np.zeros(MIB, "u1"), mask=True),
}


@pytest.mark.parametrize("name", SIZED)
def test_the_estimate_is_near_the_size_of_the_bytes(name):
    box = [SIZED[name]()]
    survey = Survey(box)
    assert 0.7 < survey.host_size / codec.pack(box[0]).size < 1.4
    assert survey.is_measured and not survey.has_device_memory
    assert make_private(box) or name == "arrow"


@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.PCG64])
def test_a_random_generator_is_not_taken_for_an_array(kind):
    survey = Survey([[kind(1), np.zeros(MIB)]])
    assert survey.is_measured and survey.host_size > 8 * MIB


class Unsized:
    def __sizeof__(self):
        raise NotImplementedError


UNSIZED = {
    "raises": Unsized,
    "dead proxy": lambda: weakref.proxy(Unsized()),
    "objects in records": lambda: np.zeros(9, "O,f8"),
    "texts in an array": lambda: np.array(["text"], "T"),
}


@pytest.mark.parametrize("name", UNSIZED)
def test_a_part_that_cannot_be_looked_into_has_an_unknown_size(name):
    survey = Survey([[UNSIZED[name](), np.zeros(MIB)]])
    assert not survey.is_measured and survey.host_size > 8 * MIB


@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: {"a": a}], ids=["bare", "nested"])
def test_a_broadcast_array_is_packed_small(wrap):
    array = np.broadcast_to(np.arange(1000), (2000, 1000))
    packed = codec.pack(wrap(array))
    assert packed.size < 20_000
    memory = memoryview(bytearray(packed.size))
    for offset, frame in packed.parts:
        memory[offset : offset + frame.size] = frame.on_host()
    back = codec.unpack(packed.metadata, codec.HostBytes(memory))
    assert pickle.dumps(back) == pickle.dumps(wrap(array.copy()))


def test_each_reader_of_a_literal_gets_a_copy_of_its_device_arrays(monkeypatch):
    class OnDevice(codec.HostBytes):
        def on_device(self, offset, size):
            return arrays.Frame(0, size, True, stored)

    stored = np.zeros(8, "u1")
    monkeypatch.setattr(arrays, "join_from_device", lambda layout, frame: frame.owner)
    metadata = codec.metadata_of(Layout("cupy", "|u1", (8,)))
    packed = codec.Packed(metadata, 8, [(0, arrays.Frame(0, 8, True, stored))])
    source = OnDevice(memoryview(stored))
    assert codec.unpack(packed.metadata, source) is stored
    literal = codec.as_literal(packed).metadata
    assert codec.is_plain(literal) and not np.shares_memory(codec.unpack(literal, source), stored)
