"""`python -m cudacluster.scheduler`: cudacluster-scheduler, with Python workers and a gateway.

This process becomes the native scheduler, so signals, the pid file and the exit code are that
program's. A child process hosts the gateway, and ends when the scheduler does.
"""

import json
import logging
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from typing import Any, NoReturn

from cudacluster import worker
from cudacluster._binding.capi import library
from cudacluster._client import properties
from cudacluster._client.connection import Connection, connect

POLL_INTERVAL = 0.02
ATTEMPT_TIMEOUT = 0.5
# A wait for this property ends only with the connection.
NEVER_SET = "gateway.never"


def _read_local_address(scheduler_file: str) -> str | None:
    """Each scheduler's local address is new, so it tells one's file from its predecessor's."""
    with suppress(OSError, ValueError, KeyError, TypeError), open(scheduler_file) as file:
        return str(json.load(file)["local_address"])
    return None


def _await_scheduler(pid: int, scheduler_file: str, stale: str | None) -> tuple[Connection, str]:
    """Returns a connection and its address. Raises ConnectionError if the scheduler ends first."""
    while os.getppid() == pid:
        address = _read_local_address(scheduler_file)
        if address is not None and address != stale:
            with suppress(ConnectionError, TimeoutError):
                return connect(address, {"connect_timeout": ATTEMPT_TIMEOUT}), address
        time.sleep(POLL_INTERVAL)
    raise ConnectionError("the scheduler has ended")


def _host_gateway(connection: Connection, address: str, log_level: int) -> None:
    """Raises ConnectionError once the scheduler has ended."""
    properties.await_property(connection, properties.GATEWAY_WANTED)
    from cudacluster.gateway.hosting import Host  # An unused gateway costs no import.

    host = Host(connection, {"address": address}, log_level)
    try:
        properties.await_property(connection, NEVER_SET)
    finally:
        host.close()


def _serve_beside(pid: int, options: dict[str, Any], stale: str | None, folder: str | None) -> None:
    # A terminal or a service manager signals both processes, and the scheduler's end ends this one.
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: None)
    try:
        connection, address = _await_scheduler(pid, options["scheduler_file"], stale)
    finally:
        if folder is not None:
            shutil.rmtree(folder, ignore_errors=True)
    try:
        is_verbose = options["log_level"] == "debug"
        _host_gateway(connection, address, logging.DEBUG if is_verbose else logging.WARNING)
    finally:
        connection.close(library().cc_disconnect)


def _fork_host(options: dict[str, Any], folder: str | None) -> None:
    pid, stale = os.getpid(), _read_local_address(options["scheduler_file"])
    if os.fork() != 0:
        return
    try:
        with suppress(ConnectionError):
            _serve_beside(pid, options, stale, folder)
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(0)


def main() -> NoReturn:
    flags = worker.translate_flags()
    options = worker.read_options(flags)
    if options.get("serves_distributed") and "--print-config" not in flags:
        folder = None
        if options["scheduler_file"] is None:  # The child finds the scheduler by its file.
            folder = tempfile.mkdtemp(prefix="cudacluster-gateway-")
            path = options["scheduler_file"] = os.path.join(folder, "scheduler.json")
            flags.append(f"--scheduler-file={path.replace('$', '$$')}")
        _fork_host(options, folder)
    worker.become("cudacluster-scheduler", flags)


if __name__ == "__main__":
    main()
