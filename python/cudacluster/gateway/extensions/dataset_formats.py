"""Lets either kind of client read a dataset that the other kind has published.

The cluster keeps a dataset as a pickle whose futures are handles. `distributed`'s futures are keys.
The reader's process converts them, so the gateway never unpickles a dataset's value.
"""

import io
import pickle
import pickletools
from collections.abc import Callable, Mapping
from typing import Any

import cloudpickle
import distributed
from dask._task_spec import Alias, DataNode, Task, TaskRef, parse_input
from dask.typing import Key
from distributed.protocol.serialize import Serialized

from cudacluster._client.future import Description, Future, restore
from cudacluster.gateway.core import payloads
from cudacluster.gateway.core.payloads import Deferred


class _Unpickler(pickle.Unpickler):
    """Calls other functions in place of some that the pickle names."""

    def __init__(self, data: bytes, substitutes: Mapping[Any, Callable[..., Any]]) -> None:
        super().__init__(io.BytesIO(data))
        self._substitutes = {(f.__module__, f.__name__): new for f, new in substitutes.items()}

    def find_class(self, module: str, name: str) -> Any:
        return self._substitutes.get((module, name)) or super().find_class(module, name)


def _load_for_native(header: Any, frames: list[bytes], futures: Mapping[Key, Future]) -> Any:
    value = payloads.load_serialized(header, [bytearray(each) for each in frames])
    if not futures:
        return value

    def convert(key: Key) -> Any:
        return futures[key] if key in futures else distributed.Future(key)

    data = cloudpickle.dumps(value)
    del value  # While an expression lives, Dask gives it in place of an unpickled copy.
    return _Unpickler(data, {distributed.Future: convert}).load()


def from_stock(value: Serialized, futures: Mapping[Key, Future]) -> Deferred:
    """Returns what to publish natively for a value that a `distributed.Client` has sent."""
    return Deferred(_load_for_native, value.header, [bytes(each) for each in value.frames], futures)


def _key_of(handle: bytes) -> Key:
    """Native keys need not be unique, so they cannot serve."""
    return f"published-{handle.hex()}"


def _as_argument(value: Any) -> Any:
    has_futures = type(value) in (list, tuple, set, dict) and distributed.futures_of(value)
    return parse_input(value) if has_futures else value


def _rebuild(kind: type[Task], state: Any) -> Any:
    """Task's constructor finds the dependencies, also those of its subclasses for containers."""
    task = kind.__new__(kind)
    task.__setstate__(state)  # type: ignore[no-untyped-call]
    args = map(_as_argument, task.args)
    kwargs = {name: _as_argument(value) for name, value in task.kwargs.items()}
    Task.__init__(task, task.key, task.func, *args, _data_producer=task.data_producer, **kwargs)
    return task


class _Relinker(cloudpickle.Pickler):  # type: ignore[misc]
    """To Dask a native future is a literal. Nodes that now have keys instead must depend on them."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, DataNode) and isinstance(value.value, TaskRef):
            return Alias, (value.key, value.value.key)
        if isinstance(value, Task):
            return _rebuild, (type(value), value.__getstate__())  # type: ignore[no-untyped-call]
        return super().reducer_override(value)


def _load_for_stock(data: bytes) -> Any:
    def convert(descriptions: list[Description]) -> list[Any]:
        return [distributed.Future(_key_of(handle)) for handle, _, _ in descriptions]

    file = io.BytesIO()
    _Relinker(file).dump(_Unpickler(data, {restore: convert}).load())
    return pickle.loads(file.getbuffer())


def _is_from_stock(data: bytes) -> bool:
    texts = (argument for _, argument, _ in pickletools.genops(data) if isinstance(argument, str))
    return next(texts, None) == __name__


def to_stock(data: bytes, handles: list[bytes]) -> tuple[Serialized, dict[Key, bytes]]:
    """Takes a dataset's pickle and handles. Returns its value, and the handle of each key in it."""
    if not _is_from_stock(data):
        value = payloads.for_client(Deferred(_load_for_stock if handles else pickle.loads, data))
        return value, {_key_of(handle): handle for handle in handles}
    substitutes: dict[Any, Any] = {_load_for_native: lambda *arguments: arguments, restore: list}
    header, frames, descriptions = _Unpickler(data, substitutes).load()
    return Serialized(header, frames), {key: each[0] for key, each in descriptions.items()}
