"""Checks that the product's C code depends one way. Usage: layers.py BUILD_DIR

A unit is `x.c` with `x.h`. One unit uses another if it includes its header, or if its object file
needs a symbol that the other defines. The order of the folders is that of the tree in
docs/architecture.md, so the manual and this check cannot disagree. Python's extension modules
are in that tree too, and the folders of its package have the same limit on their size.
"""

import json
import re
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_UNITS_IN_A_FOLDER = 20
MOST_UNITS_IN_A_CYCLE = 3

STATES = {"scheduler/core/": "model/state.h", "worker/core/": "model/core.h"}
CORES = tuple(STATES)
# A core does no I/O, so it calls only these outside itself, and it does not read the clock.
OPEN_TO_CORES = ("common/base/", "common/protocol/", "worker/interface/")
CLOSED_TO_CORES = {"clock_now", "clock_gettime", "time", "pthread_create", "read", "write"}

EXTENSIONS = "python/extension/"
PACKAGE = "python/cudacluster/"

Uses = dict[str, dict[str, str]]  # for each unit, the units that it uses, and one reason for each


def folder_of(unit: str) -> str:
    return unit.rpartition("/")[0] + "/"


def unit_of(path: Path | str) -> str:
    return str((ROOT / path).relative_to(ROOT).with_suffix(""))


def binary_of(unit: str) -> str:
    """The extension module that a unit is part of, or "common" for both, or else nothing."""
    return unit.removeprefix(EXTENSIONS).partition("/")[0] if unit.startswith(EXTENSIONS) else ""


def read_order() -> list[str]:
    text = (ROOT / "docs/architecture.md").read_text()
    section = text.partition("## The folders")[2].partition("\n## ")[0]
    return re.findall(r"^\| `([\w/]+/)` \|", section, re.MULTILINE)


def read_symbols(build: Path, units: set[str]) -> tuple[dict[str, str], dict[str, list[str]]]:
    """The unit that defines each symbol, and the symbols that each unit needs.

    An extension module links only the library's public symbols, so its own are named apart.
    """
    definers, needs = {}, defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        found = re.search(r" -o (\S+)", entry["command"])
        unit = unit_of(entry["file"]) if Path(entry["file"]).is_relative_to(ROOT) else ""
        if found is None or unit not in units or found[1].startswith("tests/"):
            continue
        command = ["nm", "--extern-only", "--portability", found[1]]
        for line in subprocess.check_output(command, cwd=build, text=True).splitlines():
            symbol, kind = line.split()[:2]
            if unit.startswith(EXTENSIONS):
                symbol += " of " + found[1].removesuffix(".o").split("/")[3].removesuffix(".dir")
            if kind == "U":
                needs[unit].append(symbol)
            elif symbol != "main":
                definers[symbol] = unit
    return definers, needs


def check_calls_of_cores(definers: dict[str, str], needs: dict[str, list[str]]) -> Iterator[str]:
    for unit, symbols in needs.items():
        for symbol in symbols if unit.startswith(CORES) else ():
            is_foreign = not definers.get(symbol, unit).startswith(CORES + OPEN_TO_CORES)
            if is_foreign or symbol in CLOSED_TO_CORES:
                yield f"{unit} calls {symbol}, but a core does no I/O"


def check_folders(units: set[str], order: list[str]) -> Iterator[str]:
    counts = Counter(map(folder_of, units))
    for folder in sorted(counts.keys() ^ set(order)):
        yield f"{folder} is in only one of the source tree and docs/architecture.md"
    for folder, count in counts.items():
        if count > MOST_UNITS_IN_A_FOLDER:
            yield f"{folder} has {count} units, and may have {MOST_UNITS_IN_A_FOLDER}"


def check_package() -> Iterator[str]:
    modules = (file for file in (ROOT / PACKAGE).rglob("*.py") if file.name != "__init__.py")
    for folder, count in Counter(folder_of(unit_of(file)) for file in modules).items():
        if count > MOST_UNITS_IN_A_FOLDER:
            yield f"{folder} has {count} modules, and may have {MOST_UNITS_IN_A_FOLDER}"


def check_stable_abi(files: list[Path]) -> Iterator[str]:
    """From Python 3.12 on, these macros leave out a reference that Python 3.11 needs."""
    for file in files:
        if found := re.search(r"Py_RETURN_(NONE|TRUE|FALSE|NOTIMPLEMENTED)", file.read_text()):
            yield f"{unit_of(file)} uses {found[0]}: return Py_NewRef() of the value instead"


def check_named_files() -> Iterator[str]:
    for page in ("docs/architecture.md", "CONTRIBUTING.md"):
        for name in re.findall(r"`(\w+/[\w/]+\.[ch])`", (ROOT / page).read_text()):
            if not (ROOT / name).exists():
                yield f"{page} names {name}, which does not exist"


def read_writers(state: Path) -> Iterator[tuple[str, str]]:
    """Each part of a core's struct, and the file that its comment names as its writer."""
    claim = r"Only (\S+) writes this part\. \*/\n"
    types, _, rest = re.split(r"^(struct \w+_core) \{\n", state.read_text(), flags=re.MULTILINE)
    writers = {name: writer for writer, name in re.findall(claim + r"(struct \w+) \{", types)}
    writer = ""
    for line in rest.partition("\n};")[0].splitlines(keepends=True):
        if found := re.search(claim, line):
            writer = found[1]
        elif found := re.match(r"    (\S[^;]*?) \**(\w+)(\[.*\])*;", line):
            yield found[2], writers.get(found[1], writer)


def check_writers(folder: str, state: str) -> Iterator[str]:
    """A unit writes a part if it assigns to it, changes a container in it, or points into it."""
    headers = "".join(file.read_text() for file in (ROOT / "common/base").glob("*.h"))
    changers = "|".join(re.findall(r"(\w+)\(struct \w+ \*", headers) + ["array_reserve"])
    takes_address = rf"(\b({changers})\(|(?<!const )struct \w+ \*\w+ =\s+)&"
    entry_point = r"(?s)\w+_core_(create|destroy)\([^;]*?\n\{.*?\n\}"
    for file in sorted((ROOT / folder).rglob("*.[ch]")):
        text = re.sub(entry_point, "", file.read_text())
        for part, writer in read_writers(ROOT / folder / state):
            place = rf"core->{part}\b(\.\w+|\[[^]]*\])*(?![.\w[]|->)"
            writes = rf"(\+\+|--|{takes_address}){place}|{place}(\+\+|--| [-+*|&^]?=\s)"
            if unit_of(file) != unit_of(folder + writer) and re.search(writes, text):
                yield f"{unit_of(file)} writes `{part}`, whose writer is {writer or 'not named'}"


def check_direction(uses: Uses, order: list[str]) -> Iterator[str]:
    rank = defaultdict(int, {folder: i for i, folder in enumerate(order)})
    for unit in sorted(uses):
        for used, reason in uses[unit].items():
            is_entry_point = unit == f"{EXTENSIONS}{binary_of(unit)}/module"
            if binary_of(unit) and binary_of(used) not in (binary_of(unit), "common"):
                yield f"{unit} {reason}, but a module uses only the public headers and common/"
            elif rank[folder_of(used)] > rank[folder_of(unit)] and not is_entry_point:
                yield f"{unit} {reason}, but {folder_of(used)} comes after {folder_of(unit)}"
            elif unit.startswith("scheduler/") and re.match("worker/(?!launcher/)", used):
                yield f"{unit} {reason}, but the scheduler takes only the launcher from worker/"


def check_cycles(uses: Uses) -> Iterator[str]:
    reached = {}
    for unit in uses:
        seen, pending = {unit}, [unit]
        while pending:
            fresh = uses.get(pending.pop(), {}).keys() - seen
            seen |= fresh
            pending += fresh
        reached[unit] = seen
    cycles = {frozenset(u for u in reached[unit] if unit in reached.get(u, ())) for unit in uses}
    for cycle in sorted(map(sorted, cycles)):
        if len(cycle) > MOST_UNITS_IN_A_CYCLE:
            edges = [f"\n    {a} {uses[a][b]} of {b}" for a in cycle for b in cycle if b in uses[a]]
            yield f"{len(cycle)} units form a cycle:{''.join(edges)}"


def check(build: Path) -> Iterator[str]:
    order = read_order()
    tops = {EXTENSIONS if binary_of(folder) else folder.partition("/")[0] for folder in order}
    files = [file for top in tops for file in (ROOT / top).rglob("*.[ch]")]
    units = set(map(unit_of, files))
    uses: Uses = {unit: {} for unit in units}
    for file in files:
        for header in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
            if unit_of(header) in units:
                uses[unit_of(file)][unit_of(header)] = f"includes {header}"
            else:
                yield f"{unit_of(file)} includes {header}, which is no path from the root"
    definers, needs = read_symbols(build, units)
    for unit, symbols in needs.items():
        uses[unit] |= {definers[each]: f"calls {each}" for each in symbols if each in definers}
    for unit in units:
        uses[unit].pop(unit, None)
    yield from check_folders(units, order)
    yield from check_package()
    yield from check_stable_abi(files)
    yield from check_named_files()
    yield from check_direction(uses, order)
    yield from check_calls_of_cores(definers, needs)
    yield from check_cycles(uses)
    for folder, state in STATES.items():
        yield from check_writers(folder, state)


if __name__ == "__main__":
    faults = list(check(Path(sys.argv[1]).resolve()))
    sys.exit("\n".join(faults) or None)
