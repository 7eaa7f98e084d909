"""The versions of `distributed` that the gateway works with, whose internals it extends."""

import importlib
import re

OLDEST = (2025, 4, 0)
NEWEST = (2026, 11, 0)


def _text(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def check() -> None:
    """Imports `distributed`. Raises ImportError if it is missing, or of another version."""
    advice = f"pip install 'distributed>={_text(OLDEST)},<={_text(NEWEST)}'"
    try:
        found = importlib.import_module("distributed").__version__
    except ImportError as error:
        raise ImportError(f"this needs Dask's distributed package ({error}): {advice}") from error
    numbers = tuple(map(int, re.findall(r"\d+", found)[:3]))
    if not OLDEST <= numbers <= NEWEST:
        raise ImportError(
            f"cudacluster works with distributed {_text(OLDEST)} to {_text(NEWEST)}, "
            f"and this is {found}: {advice}"
        )
