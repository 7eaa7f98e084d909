"""Writes the source of a loop's kernel, and packs the arguments that loop.cuh declares.

The source has the body, the dtypes and the number of axes. Lengths, strides and scalars are
arguments, so that one kernel serves chunks of any shape.
"""

import struct
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib import resources
from typing import NamedTuple

from cudacluster._kernels import native
from cudacluster._kernels.codegen.geometry import BLOCK_THREADS, INNER, KEPT, OUTER, Axis, Geometry
from cudacluster._kernels.codegen.loops import Loop
from cudacluster._kernels.symbolic.expressions import UnsupportedError
from cudacluster._kernels.symbolic.operations import TYPES

_MAX_ARGUMENTS_SIZE = 4096
_MAX_PARTS = 16
_UNUSED_PART = 2**32 - 1  # As a part's first block, this is past the end of any grid.


class Part(NamedTuple):
    loop: Loop
    geometry: Geometry
    split_stride: int = 0


Launch = tuple[str, native.Launch]  # This has the source of the kernel, which the launch lacks.


@cache
def _fixed_text(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text()


@lru_cache(maxsize=1024)  # Plans then share the text of a kernel.
def _complete(body: str) -> str:
    return "\n".join((_fixed_text("arithmetic.cuh"), body, _fixed_text("loop.cuh")))


def _padded_axes(part: Part) -> tuple[list[Axis], list[Axis]]:
    """A range with no axis gets one of length 1, which saves a variant of the kernel."""
    loop, ranges = part.loop, part.geometry.ranges
    unit = [Axis(1, (0,) * (len(loop.stores) + len(loop.loads)))]
    return (ranges[KEPT].axes or unit) if loop.reducer else [], ranges[OUTER].axes or unit


def _element(dtype: object, operand: int) -> str:
    return f"*({TYPES[dtype]} *)(row[{operand}] + (i64)position * strides[{operand}])"


def _results(loop: Loop, statements: list[str]) -> list[str]:
    if loop.reducer is None:
        return [
            "INLINE void store(const Loaded &in, const Scalars &scalars, char *const *row,",
            "                  const i32 *strides, i32 position) {",
            *statements,
            *(f"{_element(s.dtype, i)} = {loop.results[i]};" for i, s in enumerate(loop.stores)),
            "}",
        ]
    combined = loop.reducer.code.format("a", "b")
    return [
        f"typedef {TYPES[loop.stores[0].dtype]} Total;",
        f"INLINE Total combine(Total a, Total b) {{ return {combined}; }}",
        "INLINE Total evaluate(const Loaded &in, const Scalars &scalars) {",
        *statements,
        f"return {loop.results[0]};",
        "}",
    ]


def _body(part: Part) -> str:
    loop = part.loop
    kept, outer = _padded_axes(part)
    counts = {
        "BLOCK_THREADS": BLOCK_THREADS,
        "UNROLL": part.geometry.unroll,
        "N_OPERANDS": len(loop.stores) + len(loop.loads),
        "N_KEPT": len(kept),
        "N_OUTER": len(outer),
    }
    scalars = (f"alignas(8) {TYPES[each[0]]} s{i};" for i, each in enumerate(loop.scalars))
    members = (f"{TYPES[load.dtype]} x{i};" for i, load in enumerate(loop.loads))
    loads = (_element(load.dtype, i) for i, load in enumerate(loop.loads, len(loop.stores)))
    statements = [
        f"{TYPES[dtype]} v{i} = ({TYPES[dtype]})({code});"
        for i, (dtype, code) in enumerate(loop.statements)
    ]
    lines = [
        *(f"#define {name} {count}" for name, count in counts.items()),
        f"struct alignas(8) Scalars {{ {' '.join(scalars)} }};",
        f"struct Loaded {{ {' '.join(members)} }};",
        "INLINE Loaded load(char *const *row, const i32 *strides, i32 position) {",
        f"return {{{', '.join(loads)}}};",
        "}",
        *_results(loop, statements),
    ]
    return "\n".join(lines)


def _pack(part: Part, first_block: int) -> bytes:
    loop, ranges = part.loop, part.geometry.ranges
    kept, outer = _padded_axes(part)
    wide = [access.memory.offset for access in (*loop.stores, *loop.loads)]
    wide += [stride for axis in kept + outer for stride in axis.strides]
    values = [loop.reducer.identity if loop.reducer else b""]
    values += [data for _, data in loop.scalars] or [b""]
    steps = ranges[INNER].axes[0].strides
    counts = [axis.length for axis in kept + outer] + [n for each in ranges for n in each[1:]]
    layout = f"{len(wide) + 1}q{'8s' * len(values)}{len(steps)}i{len(counts) + 1}I0q"
    return struct.pack(layout, *wide, part.split_stride, *values, *steps, *counts, first_block)


def _launch(body: str, parts: Sequence[Part], capacity: int) -> Launch:
    arguments, relocations, n_blocks = bytearray(), bytearray(), 0
    for part in parts:
        for i, access in enumerate((*part.loop.stores, *part.loop.loads)):
            relocations += struct.pack("II", len(arguments) // 8 + i, access.memory.buffer)
        arguments += _pack(part, n_blocks)
        n_blocks += part.geometry.n_blocks()
    if len(parts) < capacity:
        arguments += _pack(parts[0], _UNUSED_PART) * (capacity - len(parts))
    launch = native.Launch(0, n_blocks, BLOCK_THREADS, bytes(arguments), bytes(relocations))
    return _complete(f"#define N_PARTS {capacity}\n{body}"), launch


def launches(parts: Sequence[Part]) -> list[Launch]:
    """The parts may run in any order. Those that have the same kernel share launches."""
    by_body: dict[str, list[Part]] = {}
    for part in parts:
        by_body.setdefault(_body(part), []).append(part)
    result = []
    for body, alike in by_body.items():
        room = _MAX_ARGUMENTS_SIZE // len(_pack(alike[0], 0))
        if room == 0:
            raise UnsupportedError("a kernel has too many operands")
        capacity = 1 if len(alike) == 1 else min(1 << room.bit_length() - 1, _MAX_PARTS)
        for start in range(0, len(alike), capacity):
            result.append(_launch(body, alike[start : start + capacity], capacity))
    return result
