"""`Client.get_executor`: a client as an executor of `concurrent.futures`."""

import concurrent.futures
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from cudacluster._client.future import Future

_OPTIONS = frozenset(("allow_other_workers", "pure", "resources", "retries", "workers"))


class ClientExecutor(concurrent.futures.Executor):
    """A call can be cancelled until it has ended, since its start is not reported."""

    def __init__(self, submit: Callable[..., Future], options: dict[str, Any]) -> None:
        if unknown := options.keys() - _OPTIONS:
            raise TypeError(f"unsupported arguments to ClientExecutor: {sorted(unknown)}")
        self._submit = partial(submit, **options)
        self._lock = threading.Lock()
        self._is_shut_down = False
        self._unfinished: dict[concurrent.futures.Future[Any], Future] = {}

    def submit(
        self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> concurrent.futures.Future[Any]:
        outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()
        with self._lock:
            if self._is_shut_down:
                raise RuntimeError("the executor has been shut down")
            future = self._unfinished[outcome] = self._submit(fn, *args, **kwargs)
        outcome.add_done_callback(self._forget)
        future.add_done_callback(partial(_pass_on, outcome))
        return outcome

    def _forget(self, outcome: concurrent.futures.Future[Any]) -> None:
        future = self._unfinished.pop(outcome)
        if outcome.cancelled():
            future.cancel()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._lock:
            self._is_shut_down = True
        unfinished = list(self._unfinished)
        for outcome in unfinished if cancel_futures else ():
            outcome.cancel()
        if wait:
            concurrent.futures.wait(unfinished)


def _pass_on(outcome: concurrent.futures.Future[Any], future: Future) -> None:
    if future.cancelled():
        outcome.cancel()
    if outcome.set_running_or_notify_cancel():
        try:
            outcome.set_result(future.result())
        except BaseException as error:  # noqa: BLE001
            outcome.set_exception(error)
