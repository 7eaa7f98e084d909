"""Builds the command line with which a launcher starts a Python worker."""

import os
import re
import shlex
import string
import sys
from typing import Any

# The package is found where this process found it, whatever the worker's folder and path.
_START = (
    "import sys; sys.path[:] = {path!r}; "
    "from cudacluster.nested import serve; serve({modules!r}, {config_path!r})"
)


def _find_script(name: str) -> str:
    return os.path.abspath(os.path.expanduser(string.Template(name).safe_substitute(os.environ)))


def split_preload(given: list[Any]) -> tuple[list[str], list[str]]:
    """Returns two lists: the native plugins, and the Python modules and scripts."""
    names: list[str] = []
    for each in given:
        if isinstance(each, list | tuple):
            names += map(os.fspath, each)
        elif each is not None:
            names += [name.strip() for name in os.fspath(each).split(",")]
    plugins = [name for name in names if re.search(r"\.so(\.\d+)*$", name)]
    modules = [name for name in names if name not in (*plugins, "", "dask_cuda.initialize")]
    return plugins, [_find_script(name) if name.endswith(".py") else name for name in modules]


def make(modules: list[str], config_path: str | None = None) -> str:
    """`config_path` names the file of `dask_config.save_for_workers()`."""
    path = [os.path.abspath(folder) for folder in sys.path]
    start = _START.format(path=path, modules=modules, config_path=config_path)
    return shlex.join([sys.executable.replace("$", "$$"), "-u", "-c", start])
