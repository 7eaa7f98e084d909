"""What the tasks of test_values.py use. Workers import it, so it imports little itself."""

import sqlite3
import sys
import threading

import numpy as np

MIB = 2**20


class Logged:
    """Notes in a file when it is pickled and unpickled."""

    def __init__(self, path, size=10):
        self.path, self.array = path, np.zeros(size)

    def __getstate__(self):
        with open(self.path, "a") as log:
            log.write("p")
        return vars(self)

    def __setstate__(self, state):
        with open(state["path"], "a") as log:
            log.write("u")
        vars(self).update(state)


class Owner:
    """Removes its file when it is freed, and cannot be pickled."""

    def __init__(self, path):
        self.path, self.lock = path, threading.Lock()
        path.touch()

    def __del__(self):
        self.path.unlink()


class Hungry:
    """Runs out of memory when it is pickled, for as long as its file exists."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        if self.path.exists():
            raise MemoryError
        return str, ("fed",)


def bump(value):
    array = getattr(value, "array", value)
    array[-1] += 1
    return int(array[-1])


def connect():
    return sqlite3.connect(":memory:", check_same_thread=False)


def query(*connections):
    return [each.execute("select 1").fetchone()[0] for each in connections]


class Layer:
    def __init__(self, fill):
        self.weights = sys.modules["cupy"].asarray(np.full(MIB, fill, "u1"))
