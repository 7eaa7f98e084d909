"""Draws the README's chart from the JSON lines of python_bench.py, and prints a table of them.

Usage: chart.py LINES.jsonl CHART.svg GPU_NAME

It shows the jobs that both clusters have run, each with its fastest settings. Answers must agree.
"""

import json
import math
import sys
from pathlib import Path
from typing import Any

Measurement = dict[str, Any]
Results = dict[str, dict[str, Measurement]]  # by case, then by system

TITLES = {
    "transpose-sum": "(x + x.T).sum()",
    "standardize": "Standardize columns",
    "moments": "Three means of products",
    "haversine": "Haversine distances",
    "overlap": "Blur with map_overlap",
    "stencil": "20 steps of a stencil",
    "rechunk": "Rechunk rows to columns",
    "matmul": "x @ x.T",
    "svd": "SVD",
    "descent": "Gradient descent",
    "regression": "Logistic regression",
    "k-means": "k-means",
    "shuffle": "A pandas shuffle",
    "group-by": "A pandas groupby",
    "sort": "A pandas sort",
    "join": "A pandas merge",
    "spill": "7.2 GB under a 2 GB limit",
    "transfer": "1 GiB between workers",
    "tasks": "500 independent tasks",
    "chain": "A chain of 500 tasks",
    "small-calls": "500 small CuPy calls",
    "round-trip": "50 round trips",
    "startup": "Start, and finish a task",
}
SYSTEMS = {
    "cudacluster": ("cudacluster", "#1a7f37"),
    "dask-cuda": ("Dask-CUDA", "#bc4c00"),
    "sync": ("Dask with no cluster", "#8c959f"),
    "floor": ("Whole arrays", "#d0d7de"),
}
LEFT, DECADE, TOP, BAR, GAP = 180, 140, 44, 16, 10
SHORTEST, DECADES, WIDTH = 1e-3, 4, 880


def fastest(measurements: list[Measurement]) -> Results:
    results: Results = {}
    answers: dict[str, float] = {}
    for line in measurements:
        case, answer = line["case"], line["answer"]
        if not math.isclose(answer, answers.setdefault(case, answer), rel_tol=1e-4):
            sys.exit(f"chart.py: {case} gave both {answers[case]} and {answer}")
        best = results.setdefault(case, {}).setdefault(line["system"], line)
        if line["seconds"] < best["seconds"]:
            results[case][line["system"]] = line
    clusters = {"cudacluster", "dask-cuda"}
    return {case: results[case] for case in TITLES if clusters <= results.get(case, {}).keys()}


def spell(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def x_of(seconds: float) -> float:
    return LEFT + max(DECADE * math.log10(seconds / SHORTEST), 0)


def draw_bar(y: int, line: Measurement) -> str:
    name, colour = SYSTEMS[line["system"]]
    end = x_of(line["seconds"])
    return (
        f'<rect x="{LEFT}" y="{y}" width="{end - LEFT:.1f}" height="{BAR - 3}" fill="{colour}"/>'
        f'<text x="{end + 6:.1f}" y="{y + BAR - 5}">{spell(line["seconds"])}, {name}</text>'
    )


def draw(results: Results, gpu_name: str) -> str:
    bars, y = [], TOP
    for case, lines in results.items():
        title = TITLES[case]
        bars.append(f'<text x="{LEFT - 10}" y="{y + BAR - 5}" text-anchor="end">{title}</text>')
        for system in SYSTEMS:
            if system in lines:
                bars.append(draw_bar(y, lines[system]))
                y += BAR
        y += GAP
    style = 'font-family="sans-serif" font-size="12" fill="#1f2328"'
    heading = f"The same Python program on one {gpu_name}: time, on a log scale"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + 24}" {style}>',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LEFT}" y="22" font-size="14">{heading}</text>',
    ]
    for decade in range(DECADES + 1):
        seconds = SHORTEST * 10**decade
        x = f"{x_of(seconds):.1f}"
        parts.append(
            f'<line x1="{x}" x2="{x}" y1="{TOP - 8}" y2="{y - 4}" stroke="#eaeef2"/>'
            f'<text x="{x}" y="{y + 12}" text-anchor="middle">{spell(seconds)}</text>'
        )
    return "\n".join([*parts, *bars, "</svg>\n"])


def table_row(case: str, lines: dict[str, Measurement]) -> str:
    ours, theirs = lines["cudacluster"], lines["dask-cuda"]
    cells = [f"`{case}`", spell(ours["seconds"]), spell(theirs["seconds"]), theirs["settings"]]
    cells += [f"{theirs['seconds'] / ours['seconds']:.3g}"]
    cells += [spell(lines[name]["seconds"]) if name in lines else "" for name in ("sync", "floor")]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    found = fastest([json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()])
    print("\n".join(table_row(case, lines) for case, lines in found.items()))
    Path(sys.argv[2]).write_text(draw(found, sys.argv[3]))
