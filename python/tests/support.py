"""What tests and their tasks share. Workers import it too."""

import fcntl
import os
import signal
import subprocess
import sys
import textwrap
import time


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.005)


class Gate:
    """A lock on a file, at which tasks wait until the test opens it."""

    def __init__(self, path):
        self.path = str(path)
        self._file = open(path, "w")  # noqa: SIM115
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def open(self):
        self._file.close()

    def await_arrival(self):
        wait_until(lambda: os.path.getsize(self.path) != 0)


def pass_gate(path, value=None):
    with open(path, "a") as file:
        print("here", file=file, flush=True)
        fcntl.flock(file, fcntl.LOCK_SH)
    return value


def kill_worker_at_third_call(value, path):
    with open(path, "ab", buffering=0) as calls:
        calls.write(b"x")
        if calls.tell() == 3:
            os.kill(os.getpid(), signal.SIGKILL)
    return value


def start_script(tmp_path, text):
    script = tmp_path / "script.py"
    script.write_text(textwrap.dedent(text))
    return subprocess.Popen(
        [sys.executable, script], stdout=subprocess.PIPE, text=True, start_new_session=True
    )


def device_bytes(client):
    return sum(w["memory"]["device_bytes"] for w in client.scheduler_info()["workers"].values())


def object_bytes(client):
    """The bytes on the workers' devices and in their host tiers."""
    memories = [worker["memory"] for worker in client.scheduler_info()["workers"].values()]
    return sum(memory["device_bytes"] + memory["host_bytes"] for memory in memories)


kept = {}
