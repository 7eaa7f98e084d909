"""Has Dask shuffle and rechunk by this package's plans, while the cluster is its scheduler.

Dask has no hook for either, and its own graphs have a node for each pair of partitions, which take
longer to build than the data takes to move. So the functions that build them are wrapped. The graphs
that come instead give the same results on any scheduler.
"""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from cudacluster._worker import imports

# With at most this many pieces for each chunk, Dask's own graph is as good as any.
RECHUNK_THRESHOLD = 2


class _PlannedChunks(tuple[Any, ...]):
    """The only step of Dask's plan for a rechunk, which carries our plan to the next function."""

    levels: Any


def _module(name: str) -> Any:
    return importlib.import_module(f"{__package__}.{name}")


def _wrap_shuffle(is_ours: Callable[[], bool], module: ModuleType) -> None:
    original = module.TaskShuffle._layer

    @functools.wraps(original)
    def layer(self: Any) -> Any:
        return (is_ours() and _module("shuffles").layer_of(self)) or original(self)

    module.TaskShuffle._layer = layer


def _wrap_rechunk(is_ours: Callable[[], bool], module: Any) -> None:
    plan_rechunk, compute_rechunk = module.plan_rechunk, module._compute_rechunk

    @functools.wraps(plan_rechunk)
    def plan(
        old_chunks: Any,
        new_chunks: Any,
        itemsize: int,
        threshold: float | None = None,
        block_size_limit: Any = None,
    ) -> Any:
        if is_ours() and itemsize != 0:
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


@functools.cache
def install(is_ours: Callable[[], bool]) -> None:
    """`is_ours` tells whether the cluster is Dask's scheduler. Nothing of Dask is imported here."""
    for name, wrap in (
        ("dask.dataframe.dask_expr._shuffle", _wrap_shuffle),
        ("dask.array.rechunk", _wrap_rechunk),
    ):
        imports.after_import(name, functools.partial(wrap, is_ours))
