"""Passes a program's changes to `dask.config` on to the workers that it starts."""

import importlib
import os
import pickle
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import IO, Any

from cudacluster._serialization import by_value


def _warn_of_loss(path: tuple[Any, ...], error: Exception) -> None:
    key = ".".join(map(str, path))
    warnings.warn(f"workers will lack {key!r} of dask.config: {error}", stacklevel=3)


def _changes(
    config: Mapping[Any, Any], base: Mapping[Any, Any], path: tuple[Any, ...] = ()
) -> Iterator[tuple[tuple[Any, ...], bytes]]:
    """Yields the path and the pickle of each value that `base` does not have."""
    for name, value in config.items():
        if isinstance(value, dict) and isinstance(base.get(name), dict):
            yield from _changes(value, base[name], (*path, name))
            continue
        try:
            pickled = by_value.dumps(value)
        except Exception as error:  # noqa: BLE001
            _warn_of_loss((*path, name), error)
            continue
        if name not in base or pickled != by_value.dumps(base[name]):
            yield (*path, name), pickled


def save_for_workers() -> IO[bytes] | None:
    """Returns a file with the program's changes, if any. Workers read the rest by themselves.

    The file lies in memory and has no name, since a configuration may hold passwords.
    """
    config = sys.modules.get("dask.config")
    if config is None:
        return None
    fresh: dict[str, Any] = {}
    config.refresh(fresh)
    ours = {name: value for name, value in config.config.items() if name != "scheduler"}
    changes = list(_changes(ours, fresh))
    if not changes:
        return None
    file = open(os.memfd_create("dask-config"), "wb")  # noqa: SIM115
    pickle.dump(changes, file)
    file.flush()
    return file


def inherit(path: str) -> None:
    """Applies the file of save_for_workers() in a worker."""
    config = importlib.import_module("dask.config")
    with open(path, "rb") as file:
        changes = pickle.load(file)
    for names, pickled in changes:
        try:
            value = pickle.loads(pickled)
        except Exception as error:  # noqa: BLE001
            _warn_of_loss(names, error)
            continue
        section = config.config
        for name in names[:-1]:
            section = section.setdefault(name, {})
        section[names[-1]] = value
