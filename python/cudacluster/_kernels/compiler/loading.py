"""Has kernels compiled on spare threads, and loads each once.

A task waits for its kernels, so that all tasks of a computation round alike. Once tasks have waited
for a while in all, they run their steps instead until the kernels are there.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures

from cudacluster._kernels.compiler.targets import Target

logger = logging.getLogger(__name__)

PATIENCE = 0.5  # These are seconds, as is the next.
_QUIET_TIME = 10  # After so long with no new kernel, tasks are as patient as at first.
_MAX_THREADS = 4
_MAX_KERNELS = 4096


class UnavailableError(Exception):
    """A kernel will never be there."""


class Loader:
    def __init__(
        self,
        target: Target,
        patience: float | None = PATIENCE,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """With no limit to their patience, tasks always wait."""
        self.target = target
        self.is_patient = patience is None
        self._patience, self._clock = patience, clock
        self._waited = 0.0
        self._last_request = clock()
        self._has_warned = False
        self._lock = threading.Lock()
        self._pool = futures.ThreadPoolExecutor(_MAX_THREADS, "cudacluster-compiler")
        self._kernels: dict[str, futures.Future[bytes] | int | None] = {}  # None has failed.

    def _request(self, source: str) -> futures.Future[bytes] | int | None:
        if source not in self._kernels and len(self._kernels) < _MAX_KERNELS:
            if self._clock() - self._last_request > _QUIET_TIME:
                self._waited = 0.0
            self._last_request = self._clock()
            self._kernels[source] = self._pool.submit(self.target.compile, source)
        return self._kernels.get(source)

    def _wait(self, compilations: list[futures.Future[bytes]]) -> bool:
        start = self._clock()
        limit = None if self._patience is None else max(0, self._patience - self._waited)
        is_done = not futures.wait(compilations, limit).not_done
        self._waited += self._clock() - start
        return is_done

    def _load(self, source: str) -> int:
        kernel = self._kernels.get(source)
        if isinstance(kernel, futures.Future):
            try:
                kernel = self.target.load(kernel.result())
            except Exception as error:  # noqa: BLE001
                kernel = None
                if not self._has_warned:
                    self._has_warned = True
                    logger.warning("array operations will run without fusion: %s", error)
            self._kernels[source] = kernel
        if kernel is None:
            raise UnavailableError
        return kernel

    def find(self, sources: Sequence[str]) -> list[int] | None:
        """Returns the kernels' handles, or None while some are still being compiled."""
        with self._lock:
            kernels = [self._request(source) for source in sources]
        if not self._wait([each for each in kernels if isinstance(each, futures.Future)]):
            return None
        with self._lock:
            return [self._load(source) for source in sources]
