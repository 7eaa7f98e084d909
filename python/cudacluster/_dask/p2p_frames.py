"""Shuffles a data frame by plain tasks. A column has each row's output partition.

A *split* cuts a partition into pieces, a small task picks each piece, and a *join* concatenates
those of one output, so a row travels only to where it is needed. A split pickles its pieces, since
each of its readers would otherwise get a copy of them all.

With many partitions the rows move in stages. Each stage joins neighbouring partitions, and narrows
the range of outputs that a partition has rows for. Rows keep the order of their inputs.
"""

import importlib
import math
import operator
import pickle
from collections.abc import Hashable
from typing import Any

from dask._task_spec import Task, TaskRef

from cudacluster._serialization import by_value

_MOST_BRANCHES = 32


def _dump(piece: Any) -> bytes | None:
    if len(piece) == 0:
        return None
    if hasattr(piece.index, "remove_unused_levels"):
        piece.index = piece.index.remove_unused_levels()
    try:
        return pickle.dumps(piece, 5)
    except (pickle.PicklingError, AttributeError, TypeError):
        return by_value.dumps(piece)


def _split(frame: Any, column: str, span: int, width: int) -> list[bytes | None]:
    """The rows belong to `span` neighbouring outputs, and each piece has those of `width`."""
    if frame is None or len(frame) == 0:
        return [None] * (span // width)
    numbers = frame[column].astype("int64") % span // width
    rows = frame.drop(columns=column) if width == 1 else frame
    split = importlib.import_module("dask.dataframe.dispatch").group_split_dispatch
    pieces = split(rows, numbers, span // width)
    return [_dump(pieces[number]) for number in range(span // width)]


def _join(empty: Any, *pieces: bytes | None) -> Any:
    frames = [pickle.loads(piece) for piece in pieces if piece is not None]
    concat = importlib.import_module("dask.dataframe.dispatch").concat
    return concat(frames, uniform=True) if frames else empty


class FrameShuffle:
    """`nodes` gains the tasks that an output needs when that output is asked for."""

    def __init__(self, spec: Any, inputs: list[Any]) -> None:
        self.nodes: dict[Hashable, Any] = {}
        self._id, self._column, self._inputs = spec.id, spec.column, inputs
        self._empty = spec.meta.drop(columns=spec.column)
        fewer = min(len(inputs), sum(1 for _ in spec.output_partitions))
        n_stages = 1
        while _MOST_BRANCHES**n_stages < fewer:
            n_stages += 1
        self._branches: int = math.ceil(fewer ** (1 / n_stages))
        # Before stage S a partition has rows for `_spans[S]` outputs, and after the last for one.
        last = max(math.ceil(spec.npartitions / self._branches ** (n_stages - 1)), 2)
        self._spans = [last * self._branches**power for power in reversed(range(n_stages))] + [1]

    def _count_sources(self, stage: int) -> int:
        return math.ceil(len(self._inputs) / self._branches**stage)  # type: ignore[no-any-return]

    def _partition(self, stage: int, source: int, output: int) -> Any:
        if stage == 0:
            return self._inputs[source]
        earlier = range(self._count_sources(stage - 1))[source * self._branches :][: self._branches]
        return Task(None, _join, None, *(self._piece(stage - 1, each, output) for each in earlier))

    def _piece(self, stage: int, source: int, output: int) -> TaskRef:
        span, width = self._spans[stage : stage + 2]
        whole = (f"shuffle-split-{self._id}", stage, output // span, source)
        if whole not in self.nodes:
            partition = self._partition(stage, source, output)
            self.nodes[whole] = Task(whole, _split, partition, self._column, span, width)
        key = (f"shuffle-piece-{self._id}", stage, output // width, source)
        if key not in self.nodes:
            self.nodes[key] = Task(key, operator.getitem, TaskRef(whole), output % span // width)
        return TaskRef(key)

    def output(self, key: Hashable, index: int) -> Any:
        stage = len(self._spans) - 2
        pieces = (
            self._piece(stage, each, int(index)) for each in range(self._count_sources(stage))
        )
        return Task(key, _join, self._empty, *pieces)
