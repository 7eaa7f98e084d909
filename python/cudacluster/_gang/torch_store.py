"""The gang's store, in the form that PyTorch calls."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from math import inf
from typing import Any, Self

import torch.distributed as dist

from cudacluster._gang import store


def _as_bytes(value: str | bytes) -> bytes:
    return value.encode() if isinstance(value, str) else value


@contextmanager
def _errors_of_torch() -> Iterator[None]:
    try:
        yield
    except ConnectionError as error:
        raise dist.DistNetworkError(str(error)) from None


class TorchStore(dist.Store):  # type: ignore[misc]
    """PyTorch does not keep this object alive, so its maker must, for as long as a group uses it."""

    def __init__(self, host: str) -> None:
        super().__init__()
        self._client = store.Client(host)
        self.values: set[bytes] = set()  # This member has written or read each of these.

    @_errors_of_torch()
    def connect(self, port: int, secret: bytes) -> None:
        self._client.connect(port, secret)

    def close(self) -> None:
        self._client.close()

    @_errors_of_torch()
    def _call(self, method: str, *arguments: Any) -> Any:
        return self._client.call(method, *arguments)

    def set(self, key: str, value: str | bytes) -> None:
        self.values.add(_as_bytes(value))
        self._call("set", key, _as_bytes(value))

    def get(self, key: str) -> Any:
        while (value := self._call("get", key)) is None:
            self.wait([key])
        self.values.add(value)
        return value

    def add(self, key: str, amount: int) -> Any:
        return self._call("add", key, amount)

    def compare_set(self, key: str, expected: str | bytes, desired: str | bytes) -> Any:
        return self._call("compare_set", key, _as_bytes(expected), _as_bytes(desired))

    def delete_key(self, key: str) -> Any:
        return self._call("delete", key)

    def num_keys(self) -> Any:
        return self._call("count")

    # PyTorch's C++ side looks for these two by their names there.
    deleteKey, getNumKeys = delete_key, num_keys

    def check(self, keys: Sequence[str]) -> bool:
        """NCCL's monitor thread polls the store, and logs a warning for each failure."""
        try:
            return self._client.wait(keys, 0)
        except ConnectionError:
            return False

    @_errors_of_torch()
    def wait(self, keys: Sequence[str], timeout: timedelta | None = None) -> None:
        seconds = (self.timeout if timeout is None else timeout).total_seconds()
        if not self._client.wait(keys, seconds or inf):
            raise dist.DistStoreError(f"no member has set {list(keys)} in {seconds:g} s")

    def clone(self) -> Self:
        return self
