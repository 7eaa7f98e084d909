"""Chooses the chunks through which a rechunk passes, from the old ones to the new.

Each *level* divides the array into blocks, with a task for each. That task joins its block from the
pieces of the level before, and cuts it for the next. The first level's blocks are groups of old
chunks, and the last one's are groups of new chunks, so there are far fewer pieces than pairs of
chunks. In between, blocks grow along some axes as they shrink along others, and so keep their size.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise

Bounds = tuple[int, ...]  # These are the places along an axis at which chunks start, and its end.
Level = tuple[Bounds, ...]

# Levels are added until a block is made of about this many pieces, or cut into as many.
MOST_BRANCHES = 32
_MOST_STEPS = 4


def _count_blocks(level: Level) -> int:
    return math.prod(len(bounds) - 1 for bounds in level)


def _count_pieces(first: Level, second: Level) -> int:
    return math.prod(len({*a, *b}) - 1 for a, b in zip(first, second))


def _longest(bounds: Bounds) -> int:
    return max(end - start for start, end in pairwise(bounds))


def _group(fine: Bounds, coarse: Bounds, length: float) -> Bounds:
    """Joins neighbours up to that length, unless they start in different coarse chunks."""
    kept = [0]
    for start, end in pairwise(fine[1:]):
        is_too_long = end - kept[-1] > length * (1 + 1e-9)
        if is_too_long or bisect_right(coarse, start) != bisect_right(coarse, kept[-1]):
            kept.append(start)
    return (*kept, fine[-1])


def _approach(own: Level, other: Level, room: float, n_steps: int) -> list[list[Bounds] | None]:
    """Returns `n_steps` ever coarser bounds for each axis along which the other chunks are longer.

    The first have blocks of at most `room` times a chunk's size. Past the square root of the whole
    growth, larger blocks would save few pieces, and leave few tasks to share among the workers.
    """
    growths = [max(_longest(b) / _longest(a), 1) for a, b in zip(own, other)]
    growth = math.prod(growths)
    room = min(room, math.ceil(math.sqrt(growth)), MOST_BRANCHES)
    share = min(math.log(room) / math.log(growth), 1) if growth > 1 else 0
    axes: list[list[Bounds] | None] = []
    for fine, coarse, along in zip(own, other, growths):
        steps = [fine]
        for step in range(n_steps if along > 1 else 0):
            power = share + (1 - share) * step / n_steps
            steps.append(_group(steps[-1], coarse, _longest(fine) * along**power))
        axes.append(steps[1:] or None)
    return axes


def _levels(old: Level, new: Level, rooms: Sequence[float], n_steps: int) -> list[Level]:
    joined = _approach(old, new, rooms[0], n_steps)
    cut = _approach(new, old, rooms[1], n_steps)
    axes = [
        [*ahead, b] if ahead else [a, *reversed(behind or [b] * n_steps)]
        for a, b, ahead, behind in zip(old, new, joined, cut)
    ]
    return list(zip(*axes))


def _branches(levels: list[Level]) -> float:
    """Counts the pieces for each block. The level with fewer blocks may have more for each."""
    most = 0.0
    for first, second in pairwise(levels):
        fewer, more = sorted(map(_count_blocks, (first, second)))
        most = max(most, _count_pieces(first, second) / min(more, fewer * MOST_BRANCHES))
    return most


def _is_unknown(chunks: Sequence[float]) -> bool:
    return math.isnan(sum(chunks))


def _bounds_of(chunks: Sequence[float], is_kept: bool) -> Bounds:
    """An axis that keeps its chunks is never cut, so their lengths, which may be unknown, are 1."""
    return tuple(range(len(chunks) + 1) if is_kept else accumulate(map(int, chunks), initial=0))


def plan(
    old_chunks: Sequence[Sequence[float]],
    new_chunks: Sequence[Sequence[float]],
    most_cells: float,
    threshold: float,
) -> list[Level] | None:
    """Returns the old chunks' bounds, those of each level, and those of the new chunks.

    No block has more than `most_cells`, unless a chunk has. Returns None if a chunk that changes is
    empty, or if pairs of chunks that overlap are at most `threshold` times as many as chunks.
    """
    axes = [(a, b, _is_unknown(a) or tuple(a) == tuple(b)) for a, b in zip(old_chunks, new_chunks)]
    if any(not is_kept and (0 in a or 0 in b or sum(a) != sum(b)) for a, b, is_kept in axes):
        return None
    old = tuple(_bounds_of(a, is_kept) for a, _, is_kept in axes)
    new = tuple(_bounds_of(b, is_kept) for _, b, is_kept in axes)
    if _count_pieces(old, new) <= threshold * (_count_blocks(old) + _count_blocks(new)):
        return None
    rooms = [1.0, 1.0]
    if not any(map(_is_unknown, old_chunks)):
        sizes = (max(math.prod(map(max, chunks)), 1) for chunks in (old_chunks, new_chunks))
        rooms = [max(most_cells / size, 1) for size in sizes]
    tried = []
    for n_steps in range(1, _MOST_STEPS + 1):
        tried.append(_levels(old, new, rooms, n_steps))
        if _branches(tried[-1]) <= MOST_BRANCHES:
            break
    return [old, *min(tried, key=_branches), new]
