"""The methods of `Client` about the workers: asking about them, calling them, and ending them."""

from collections.abc import Callable
from typing import Any

from cudacluster._client import submission
from cudacluster._client.awaiting import blocking
from cudacluster._client.connected import scheduler_info
from cudacluster._client.future import fetch
from cudacluster._client.owner import Owner
from cudacluster._client.submission import Workers
from cudacluster._client.timing import Timeout, native_timeout
from cudacluster._serialization.inspection import Inspection


class WorkerMethods(Owner):
    def scheduler_info(self, n_workers: int = -1) -> dict[str, Any]:
        """What `cudacluster status --json` prints, with all of the workers by address."""
        return scheduler_info(self.connection)

    @blocking
    def nthreads(self, workers: Workers = None) -> dict[str, int]:
        known = self.scheduler_info()["workers"]
        chosen = set(submission.choose_workers(self.connection, workers).values())
        return {address: each["nthreads"] for address, each in known.items() if address in chosen}

    ncores = nthreads

    @blocking
    def _run_on_workers(
        self, call: tuple[Callable[..., Any], Any, Any], workers: Workers, wait: bool, on_error: str
    ) -> dict[str, Any] | None:
        function, args, kwargs = call
        label = submission.label_of(function)
        inspection = Inspection(function), args, kwargs
        futures = {
            address: submission.submit_immediately(self, label, inspection, worker)
            for worker, address in submission.choose_workers(self.connection, workers).items()
        }
        if not wait:
            return None
        failures = {} if on_error == "raise" else {a: f.failure() for a, f in futures.items()}
        good = {address: each for address, each in futures.items() if failures.get(address) is None}
        results = dict(zip(good, fetch(self, list(good.values()), None)))
        return failures | results if on_error == "return" else results

    @blocking
    def restart(self, timeout: Timeout = 120, wait_for_workers: bool = True) -> None:
        """Replaces the workers with fresh processes, and cancels every client's futures.

        It returns when they run, whatever `wait_for_workers` says.
        """
        self.connection.call_interruptibly("cc_restart", native_timeout(timeout))

    @blocking
    def retire_workers(
        self, workers: Workers, timeout: Timeout = 120, *, close_workers: bool = True
    ) -> dict[str, Any]:
        """The workers hand their results to others and exit, whatever `close_workers` says.

        Returns what `scheduler_info` had said of them.
        """
        known = self.scheduler_info()["workers"]
        chosen = submission.choose_workers(self.connection, [] if workers is None else workers)
        for worker in chosen:
            self.connection.call_interruptibly("cc_retire", worker, native_timeout(timeout))
        return {address: known[address] for address in chosen.values() if address in known}
