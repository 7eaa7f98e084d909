"""Plans the shuffle of a data frame, of which a column has each row's output partition.

Rows move in stages. A task of a stage joins the pieces of a few neighbouring sources, and cuts them
into a piece for each of a few ranges of outputs. So the number of pieces grows with the number of
partitions and not with that of their pairs, and a task holds about one partition's rows. Rows keep
the order of their inputs.
"""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from typing import Any

from dask._task_spec import Task, TaskRef

from cudacluster._dask.exchange import rows
from cudacluster._dask.exchange.outputs import Split, output_of

# A stage joins or cuts at most MOST_BRANCHES pieces, and does the other to at most _MOST_PIECES.
MOST_BRANCHES = 32
_MOST_PIECES = 1024


def _root(number: int, degree: int) -> int:
    """Returns the least integer whose power of that degree reaches the number."""
    root: int = max(int(number ** (1 / degree)), 1)
    while root**degree < number:
        root += 1
    return root


def _count_stages(n_inputs: int, n_outputs: int, most_branches: int) -> int:
    fewer, more = sorted((n_inputs, n_outputs))
    count = 1
    while most_branches**count < fewer or max(_MOST_PIECES, most_branches) ** count < more:
        count += 1
    return count


class Shuffle:
    """`nodes` gains the tasks that an output needs when that output is asked for."""

    def __init__(
        self,
        name: str,
        inputs: Sequence[Any],
        routing: rows.Routing,
        most_branches: int | None = None,
    ) -> None:
        self.nodes: dict[Hashable, Any] = {}
        self._inputs, self._routing = inputs, routing
        n_wanted = len(routing.wanted)
        n_stages = _count_stages(len(inputs), n_wanted, max(most_branches or MOST_BRANCHES, 2))
        self._fan_in = _root(len(inputs), n_stages)
        fan_out = _root(n_wanted, n_stages)
        # A task of stage S has rows for `_spans[S]` wanted outputs, and a piece for `_spans[S + 1]`.
        self._spans = [fan_out**power for power in range(n_stages, -1, -1)]
        self._last_stage = n_stages - 1
        self._name = f"shuffle-split-{name}-{n_stages}"
        self._splits: dict[Hashable, TaskRef] = {}

    def _count_sources(self, stage: int) -> int:
        return -(-len(self._inputs) // int(self._fan_in**stage))

    def _split(self, stage: int, source: int, first: int, count: int) -> TaskRef:
        key = (self._name, stage, first, source)
        if key not in self._splits:
            cut = first, self._spans[stage + 1], count, source == 0
            reads = self._reads(stage, source, first)
            self.nodes[key] = Split(key, rows.split, self._routing, *cut, *reads)
            self._splits[key] = TaskRef(key)
        return self._splits[key]

    def _pieces(self, stage: int, sources: range, output: int) -> list[Task]:
        """Returns the pieces in which these tasks of a stage pass on the output's rows."""
        span, width = self._spans[stage : stage + 2]
        first = output - output % span
        count = -(-min(span, len(self._routing.wanted) - first) // width)
        splits = (self._split(stage, source, first, count) for source in sources)
        return [output_of(split, (output - first) // width, count) for split in splits]

    def _reads(self, stage: int, source: int, output: int) -> list[Any]:
        if stage == 0:
            return [self._inputs[source]]
        start = source * self._fan_in
        end = min(start + self._fan_in, self._count_sources(stage - 1))
        return self._pieces(stage - 1, range(start, end), output)

    def output(self, key: Hashable, index: int) -> Task:
        sources = range(self._count_sources(self._last_stage))
        pieces = self._pieces(self._last_stage, sources, bisect_left(self._routing.wanted, index))
        return Task(key, rows.join, self._routing, *pieces)


def layer_of(expression: Any) -> dict[Hashable, Any] | None:
    """Returns the nodes of one of Dask's shuffles, or None if no column has the rows' outputs."""
    column = expression.partitioning_index
    if not isinstance(column, str) or column != "_partitions":
        return None
    name, frame, wanted = expression._name, expression.frame, expression._partitions
    n_outputs = int(expression.npartitions_out)
    # Dask's shuffle on disk keeps the index in any case, and its `meta` says so.
    ignores_index = bool(expression.ignore_index) and type(expression).__name__ != "DiskShuffle"
    shuffle = Shuffle(
        name.rpartition("-")[2],
        [TaskRef((frame._name, index)) for index in range(frame.npartitions)],
        rows.Routing(column, n_outputs, rows.compact(wanted), ignores_index),
        (expression.options or {}).get("max_branch"),
    )
    outputs = {(name, i): shuffle.output((name, i), index) for i, index in enumerate(wanted)}
    return shuffle.nodes | outputs
