"""Divides a loop among blocks and threads, so that a warp touches neighbouring addresses.

The loop's axes form three ranges. A reduction's thread has one point of the *kept* range. Each
thread walks the *outer* range, and within that the *inner* one, which is a single axis and is
unrolled so that several loads are in flight. Nothing depends on the GPU, so a sum adds its terms in
the same order on all of them.
"""

import math
from typing import NamedTuple

from cudacluster._kernels.codegen.loops import Loop
from cudacluster._kernels.symbolic.expressions import Cost, Shape, UnsupportedError

BLOCK_THREADS = 256
KEPT, OUTER, INNER = range(3)

_MAX_COUNT = 2**31 - 1  # Kernels count, and step along the inner axis, in 32 bits.
_BLOCKS_TO_FILL_GPU = 1024
_MAX_ROUNDS_UNSPLIT = 8  # A second kernel costs about as much as this many rounds of loads.
_LONG_AXIS = 128
_SMALL_ELEMENT = 8
_SMALL_LOOP = 2**17
_SECTOR_THREADS = 8  # So many neighbours use the whole of a memory sector, with 4 bytes each.
_COLUMN_THREADS = 64


class Axis(NamedTuple):
    length: int
    strides: Shape  # The stores have the first of these, and the loads the rest.


class Range(NamedTuple):
    axes: list[Axis]  # The first varies fastest.
    size: int
    span: int  # A block covers so many points.
    n_blocks: int
    shift: int  # A thread's place in the range starts at this bit of its index.
    n_threads: int


class Geometry(NamedTuple):
    ranges: list[Range]
    unroll: int

    def n_blocks(self) -> int:
        return math.prod(each.n_blocks for each in self.ranges)

    def n_splits(self) -> int:
        """A reduction has so many partial results for each kept point."""
        return self.ranges[OUTER].n_blocks * self.ranges[INNER].n_blocks


def _divide_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _threads_for(count: int) -> int:
    return 1 << (count - 1).bit_length()


def _unroll(loop: Loop) -> int:
    """About 64 bytes in flight for each thread hide the latency of memory."""
    size = sum(max(4, load.dtype.itemsize) for load in loop.loads)
    if size <= _SMALL_ELEMENT and loop.cost < Cost.MANY:  # Long code takes long to compile.
        return 8
    return 4 if size <= 32 else 2 if size <= 64 else 1


def _merged_axes(loop: Loop) -> list[Axis]:
    """Orders the axes by the strides of the largest operand, and joins those that run on."""
    accesses = [*loop.stores, *loop.loads]
    axes = [
        Axis(length, tuple([access.memory.strides[i] for access in accesses]))
        for i, length in enumerate(loop.shape)
        if length != 1
    ]
    sizes = [math.prod(a.length for a in axes if a.strides[i]) for i in range(len(accesses))]
    largest = sizes.index(max(sizes))
    # An axis along which that operand repeats comes second, so that the cache serves the repeats.
    second = min((abs(a.strides[largest]) for a in axes if a.strides[largest]), default=0) + 0.5
    merged: list[Axis] = []
    for axis in sorted(axes, key=lambda each: abs(each.strides[largest]) or second):
        last = merged[-1] if merged else None
        if last and axis.strides == tuple([last.length * stride for stride in last.strides]):
            merged[-1] = Axis(last.length * axis.length, last.strides)
        else:
            merged.append(axis)
    return merged or [Axis(1, (0,) * len(accesses))]


def _transposed_axis(axes: list[Axis]) -> int | None:
    """Finds an axis along which some operand lies closer together than along the first."""
    for operand, first in enumerate(axes[0].strides):
        closest = min(range(len(axes)), key=lambda i: abs(axes[i].strides[operand]) or math.inf)
        if first != 0 and closest != 0:
            return closest
    return None


def _roles(axes: list[Axis], reduces: bool) -> list[int]:
    roles = [KEPT if reduces and axis.strides[0] != 0 else OUTER for axis in axes]
    walked = [i for i, role in enumerate(roles) if role == OUTER]
    roles[max(walked, key=lambda i: min(axes[i].length, _LONG_AXIS))] = INNER
    return roles


def _share_threads(order: list[int], wishes: list[int], first_limit: int) -> list[int]:
    """Each range gets the threads that it can use, the first up to a limit. It gets any left."""
    threads, left = [1, 1, 1], BLOCK_THREADS
    for role in order:
        threads[role] = min(left, wishes[role], first_limit if role == order[0] else left)
        left //= threads[role]
    threads[order[0]] *= left
    return threads


def _reduction_blocks(rounds: list[int]) -> list[int]:
    n_splits = _BLOCKS_TO_FILL_GPU // rounds[KEPT]
    if n_splits < 2 or rounds[OUTER] * rounds[INNER] <= _MAX_ROUNDS_UNSPLIT:
        return [rounds[KEPT], 1, 1]
    n_outer = min(rounds[OUTER], n_splits)
    return [rounds[KEPT], n_outer, min(rounds[INNER], n_splits // n_outer)]


def _first_limit(axes: list[Axis], roles: list[int], is_transposed: bool) -> int:
    if is_transposed:
        return _SECTOR_THREADS  # A warp covers a patch, and the cache serves both directions.
    if roles[0] == KEPT:
        is_small = math.prod(axis.length for axis in axes) <= _SMALL_LOOP
        return _SECTOR_THREADS if is_small else _COLUMN_THREADS
    if roles[0] == OUTER:
        return _threads_for(math.prod(axis.length for axis in axes[: roles.index(INNER)]))
    return BLOCK_THREADS


def divide(loop: Loop) -> Geometry:
    axes, unroll = _merged_axes(loop), _unroll(loop)
    if (transposed := _transposed_axis(axes)) is not None:
        axes.insert(1, axes.pop(transposed))
    roles = _roles(axes, loop.reducer is not None)
    groups = [[axis for axis, its in zip(axes, roles) if its == role] for role in range(3)]
    sizes = [math.prod(axis.length for axis in group) for group in groups]
    if max(*sizes, *map(abs, groups[INNER][0].strides)) > _MAX_COUNT:
        raise UnsupportedError("an axis is too long")

    order = list(dict.fromkeys([*roles, KEPT, OUTER]))
    per_round = [1, 1, unroll]
    wishes = [_threads_for(_divide_up(size, n)) for size, n in zip(sizes, per_round)]
    threads = _share_threads(order, wishes, _first_limit(axes, roles, transposed is not None))
    rounds = [_divide_up(sizes[role], threads[role] * per_round[role]) for role in range(3)]
    blocks = rounds if loop.reducer is None else _reduction_blocks(rounds)

    ranges = []
    for role, size in enumerate(sizes):
        span = _divide_up(rounds[role], blocks[role]) * threads[role] * per_round[role]
        shift = sum(threads[each].bit_length() - 1 for each in order[: order.index(role)])
        ranges.append(Range(groups[role], size, span, _divide_up(size, span), shift, threads[role]))
    return Geometry(ranges, unroll)
