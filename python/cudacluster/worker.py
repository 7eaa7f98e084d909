"""`python -m cudacluster.worker`: cudacluster-worker, with workers that also run Python."""

import argparse
import os
import sys

from cudacluster import _native, _worker_command


def main() -> None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--preload", "--plugins", "--pre-import", action="append", default=[])
    ours, flags = parser.parse_known_args()
    plugins, modules = _worker_command.split_preload(ours.preload)
    flags += [f"--preload={plugin}" for plugin in plugins]
    program = os.path.join(_native.prefix(), "bin", "cudacluster-worker")
    sys.stdout.flush()
    os.execv(program, [program, f"--worker-command={_worker_command.make(modules)}", *flags])


if __name__ == "__main__":
    main()
