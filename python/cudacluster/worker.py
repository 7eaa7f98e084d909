"""`python -m cudacluster.worker`: cudacluster-worker, with workers that also run Python."""

import argparse
import json
import os
import subprocess
import sys
from typing import Any, NoReturn

from cudacluster._binding import capi
from cudacluster._worker.startup import command


def _program(name: str) -> str:
    return os.path.join(capi.prefix(), "bin", name)


def read_options(flags: list[str]) -> dict[str, Any]:
    """Returns the options of a scheduler with these flags, or none if it would not start."""
    arguments = [_program("cudacluster-scheduler"), "--print-config", *flags]
    printed = subprocess.run(arguments, capture_output=True, check=False).stdout
    return json.loads(printed) if printed.startswith(b"{") else {}


def _configured_preload(files: list[str]) -> list[str]:
    """Returns `preload` from the files and the environment. The worker reports their mistakes."""
    if not files and not {"CUDACLUSTER_PRELOAD", "CUDACLUSTER_PLUGINS"} & os.environ.keys():
        return []
    names: list[str] = read_options([f"--config={file}" for file in files]).get("preload", [])
    return names


def translate_flags() -> list[str]:
    """Returns this program's flags for a native one, whose workers are then Python's."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--preload", "--plugins", "--pre-import", action="append", default=[])
    parser.add_argument("--config", action="append", default=[])
    ours, flags = parser.parse_known_args()
    plugins, modules = command.split_preload(ours.preload)
    file_plugins, file_modules = command.split_preload(_configured_preload(ours.config))
    modules = list(dict.fromkeys(file_modules + modules))
    flags += [f"--config={file}" for file in ours.config]
    if plugins or file_modules:
        flags.append(f"--preload={','.join(plugins or file_plugins)}")
    return ["--serves-distributed=true", f"--worker-command={command.make(modules)}", *flags]


def become(name: str, flags: list[str]) -> NoReturn:
    """Replaces this process by a native program."""
    sys.stdout.flush()
    os.execv(_program(name), [_program(name), *flags])


def main() -> None:
    become("cudacluster-worker", translate_flags())


if __name__ == "__main__":
    main()
