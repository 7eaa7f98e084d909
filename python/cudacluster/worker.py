"""`python -m cudacluster.worker`: cudacluster-worker, with workers that also run Python."""

import argparse
import json
import os
import subprocess
import sys

from cudacluster._binding import capi
from cudacluster._worker import command


def _configured_preload(files: list[str]) -> list[str]:
    """Returns `preload` from the files and the environment. The worker reports their mistakes."""
    if not files and not {"CUDACLUSTER_PRELOAD", "CUDACLUSTER_PLUGINS"} & os.environ.keys():
        return []
    scheduler = os.path.join(capi.prefix(), "bin", "cudacluster-scheduler")
    arguments = [scheduler, "--print-config", *(f"--config={file}" for file in files)]
    printed = subprocess.run(arguments, capture_output=True, check=False).stdout
    names: list[str] = json.loads(printed)["preload"] if printed else []
    return names


def main() -> None:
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
    program = os.path.join(capi.prefix(), "bin", "cudacluster-worker")
    sys.stdout.flush()
    os.execv(program, [program, "--gateway=true", f"--worker-command={command.make(modules)}", *flags])


if __name__ == "__main__":
    main()
