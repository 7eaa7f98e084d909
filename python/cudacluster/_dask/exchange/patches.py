"""Has Dask shuffle and rechunk by this package's plans, while the cluster is its scheduler.

Dask has no hook for either, and its own graphs have a node for each pair of partitions, which take
longer to build than the data takes to move. So the functions that build them are wrapped. The graphs
that come instead give the same results on any scheduler.
"""

import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from cudacluster._worker import imports

# With at most this many pieces for each chunk, Dask's own graph is as good as any.
RECHUNK_THRESHOLD = 2

_is_forced = ContextVar("is_forced", default=False)


class _PlannedChunks(tuple[Any, ...]):
    """The only step of Dask's plan for a rechunk, which carries our plan to the next function."""

    levels: Any


def _module(name: str) -> Any:
    return importlib.import_module(f"{__package__}.{name}")


def _is_for_cluster() -> bool:
    """Dask's scheduler is an object of ours in a client's process, and a function in a worker."""
    scheduler = sys.modules["dask.config"].get("scheduler", None)
    return _is_forced.get() or str(getattr(scheduler, "__module__", "")).startswith("cudacluster.")


def _wrap_layer(kind: Any, applies: Callable[[], bool]) -> None:
    original = kind._layer

    @functools.wraps(original)
    def layer(self: Any) -> Any:
        return (applies() and _module("shuffles").layer_of(self)) or original(self)

    kind._layer = layer


def _wrap_shuffles(module: Any) -> None:
    """A shuffle on disk suits a local scheduler, but would lose the rows of other machines."""
    _wrap_layer(module.TaskShuffle, _is_for_cluster)
    _wrap_layer(module.DiskShuffle, _is_forced.get)


def _wrap_rechunk(module: Any) -> None:
    plan_rechunk, compute_rechunk = module.plan_rechunk, module._compute_rechunk

    @functools.wraps(plan_rechunk)
    def plan(
        old_chunks: Any,
        new_chunks: Any,
        itemsize: int,
        threshold: float | None = None,
        block_size_limit: Any = None,
    ) -> Any:
        if _is_for_cluster() and itemsize != 0:
            limit = module.parse_bytes(block_size_limit or module.config.get("array.chunk-size"))
            step = _PlannedChunks(new_chunks)
            step.levels = _module("levels").plan(
                old_chunks, new_chunks, limit / itemsize, threshold or RECHUNK_THRESHOLD
            )
            if step.levels is not None:
                return [step]
        return plan_rechunk(old_chunks, new_chunks, itemsize, threshold, block_size_limit)

    @functools.wraps(compute_rechunk)
    def compute(x: Any, chunks: Any) -> Any:
        if type(chunks) is not _PlannedChunks:
            return compute_rechunk(x, chunks)
        if x.size == 0:
            return compute_rechunk(x, tuple(chunks))
        return _module("rechunks").rechunk(x, tuple(chunks), chunks.levels)

    module.plan_rechunk, module._compute_rechunk = plan, compute


def _wrap_if_known(wrap: Callable[[Any], None], module: Any) -> None:
    """A Dask that lacks the functions keeps its own graphs. Another thread may be importing it."""
    with suppress(AttributeError):
        wrap(importlib.import_module(module.__name__))


@functools.cache
def install() -> None:
    """Imports nothing of Dask."""
    for name, wrap in (
        ("dask.dataframe.dask_expr._shuffle", _wrap_shuffles),
        ("dask.array.rechunk", _wrap_rechunk),
    ):
        imports.after_import(name, functools.partial(_wrap_if_known, wrap))


@contextmanager
def for_cluster() -> Iterator[None]:
    """Says that the graphs which this thread builds are for the cluster, whatever the default is."""
    install()
    token = _is_forced.set(True)
    try:
        yield
    finally:
        _is_forced.reset(token)
