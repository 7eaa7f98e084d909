"""Draws the README's chart from the JSON lines of one run of both benchmarks.

Usage: chart.py CUDACLUSTER.jsonl DASK.jsonl > docs/performance.svg
"""

import json
import math
import sys
from pathlib import Path
from typing import Any, NamedTuple

Measurement = dict[str, Any]


class Row(NamedTuple):
    title: str
    case: str
    baseline: str
    size: int | None = None
    is_per_task: bool = False


ROWS = [
    Row("An empty task", "tasks", "bare launch loop", is_per_task=True),
    Row("Submit, and get the value", "round-trip", "ZeroMQ round trip"),
    Row("sum(x + xᵀ), 3.2 GB in tiles", "transpose-sum", "bare loop"),
    Row("Start 16 workers", "startup", "bare contexts", size=16),
]
COLOURS = ["#8c959f", "#1a7f37", "#bc4c00"]
LEFT, DECADE, TOP, BAR, GAP = 200, 70, 44, 17, 16
SHORTEST, DECADES, WIDTH = 1e-6, 7, 820


def read(path: str) -> list[Measurement]:
    return [json.loads(line) for line in Path(path).read_text().splitlines() if line]


def find(measurements: list[Measurement], row: Row) -> Measurement:
    for found in measurements:
        if (found["case"], found["device"]) == (row.case, "cuda") and row.size in (
            None,
            found["size"],
        ):
            return found
    sys.exit(f"chart.py: there is no measurement of {row.case} on a GPU")


def spell(seconds: float) -> str:
    unit, scale = ("s", 1.0) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def x_of(seconds: float) -> float:
    return LEFT + DECADE * math.log10(seconds / SHORTEST)


def draw_row(row: Row, top: int, ours: Measurement, dask: Measurement) -> list[str]:
    def time(measurement: Measurement, key: str) -> float:
        return float(measurement[key] / (measurement["size"] if row.is_per_task else 1))

    bars = [
        (row.baseline, time(ours, "baseline_seconds")),
        ("cudacluster", time(ours, "seconds")),
        ("Dask-CUDA", time(dask, "seconds")),
    ]
    parts = [f'<text x="{LEFT - 10}" y="{top + 2 * BAR - 5}" text-anchor="end">{row.title}</text>']
    for index, (name, seconds) in enumerate(bars):
        y, end = top + index * BAR, x_of(seconds)
        parts.append(
            f'<rect x="{LEFT}" y="{y}" width="{end - LEFT:.1f}" height="{BAR - 3}" '
            f'fill="{COLOURS[index]}"/>'
            f'<text x="{end + 6:.1f}" y="{y + BAR - 6}">{spell(seconds)}, {name}</text>'
        )
    return parts


def draw(ours: list[Measurement], dask: list[Measurement]) -> str:
    bottom = TOP + len(ROWS) * (3 * BAR + GAP)
    hardware = find(ours, ROWS[0])["hardware"]
    style = 'font-family="sans-serif" font-size="12" fill="#1f2328"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 24}" {style}>',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="22" font-size="14">Time on one {hardware}, on a log scale</text>',
    ]
    for decade in range(DECADES + 1):
        seconds = float(f"{SHORTEST * 10**decade:.0e}")
        x = f"{x_of(seconds):.1f}"
        parts.append(
            f'<line x1="{x}" x2="{x}" y1="{TOP - 8}" y2="{bottom - 4}" stroke="#eaeef2"/>'
            f'<text x="{x}" y="{bottom + 12}" text-anchor="middle">{spell(seconds)}</text>'
        )
    for index, row in enumerate(ROWS):
        parts += draw_row(row, TOP + index * (3 * BAR + GAP), find(ours, row), find(dask, row))
    return "\n".join([*parts, "</svg>"])


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(draw(read(sys.argv[1]), read(sys.argv[2])))
