"""Published datasets: values, mostly with futures in them, that the cluster keeps under a name.

A dataset's name in the cluster lists an object with the value's pickle, and then its futures.
"""

import ast
import ctypes
import pickle
from collections.abc import AsyncIterator, Iterator, Mapping, MutableMapping
from ctypes import byref
from typing import Any

from cudacluster import errors
from cudacluster._binding import capi
from cudacluster._binding.capi import check
from cudacluster._client import carrying, handles, submission, transfers
from cudacluster._client.awaiting import blocking
from cudacluster._client.future import Future, adopt
from cudacluster._client.owner import Owner
from cudacluster._serialization import by_value, codec, pickling

_PREFIX = "dataset:"
_NO_DEFAULT = object()


def _is_key(name: Any) -> bool:
    return (
        all(map(_is_key, name)) if type(name) is tuple else type(name) in (str, bytes, int, float)
    )


def _encode(name: Any) -> bytes:
    name = str.__str__(name) if isinstance(name, str) else name
    if not _is_key(name) or (type(name) is not str and ast.literal_eval(repr(name)) != name):
        raise TypeError(f"a dataset's name is a text, a number or a tuple of those, not {name!r}")
    return f"{_PREFIX}{name!r}".encode()


class DatasetMethods(Owner):
    def _store(self, data: bytes) -> Future:
        """A short pickle is a task's result, so that it is made again after a worker's loss."""
        call, _ = pickling.dump_task((bytes, (data,), {}))
        if len(call.data) > capi.MAX_ARGS_SIZE:
            id = transfers.put(self.connection, codec.pack(data), replicas=2)
        else:
            task = submission.describe_immediate_task(self.connection)
            id = submission.submit_pickled(self, task, "dataset", call, [])
        return Future(self, id, "dataset")

    def _publish(self, name: Any, value: Any, override: bool) -> None:
        encoded = _encode(name)
        data, futures = carrying.dump_with_futures(by_value.dumps, value)
        futures = [self._store(data), *adopt(self, futures)]
        ids = capi.numbers([each.id for each in futures])
        flags = capi.PUBLISH_REPLACE if override else 0
        status = self.connection.call("cc_publish", encoded, ids, len(futures), flags)
        if status == errors.NAME:
            raise KeyError(f"Dataset {name} already exists")
        check(status)
        transfers.promise_background_puts(self.connection)

    @blocking
    def publish_dataset(
        self, *args: Any, name: Any = None, override: bool = False, **kwargs: Any
    ) -> None:
        """Publishes each keyword's value, and `args` under `name`, or else a mapping's values."""
        named = list(kwargs.items())
        if name is not None:
            if not args:
                raise ValueError("a name needs a value, as in publish_dataset(df, name='ds')")
            named.append((name, args[0] if len(args) == 1 else args))
        elif args:
            if len(args) != 1 or not isinstance(args[0], Mapping):
                raise ValueError("without a name, the one argument must be a dict of names")
            named += args[0].items()
        for each, value in named:
            self._publish(each, value, override)

    def _look_up(self, name: Any) -> list[Future] | None:
        count, status = ctypes.c_size_t(), errors.BUFFER
        while status == errors.BUFFER:
            ids = (ctypes.c_uint64 * count.value)()
            status = self.connection.call("cc_lookup", _encode(name), ids, len(ids), byref(count))
        if status == errors.NAME:
            return None
        check(status)
        return [Future(self, id, "dataset") for id in ids[: count.value]]

    def read_dataset(self, name: Any) -> tuple[bytes, list[Future]] | None:
        """Returns a dataset's pickle, and futures that keep the objects whose handles are in it."""
        if (held := self._look_up(name)) is None:
            return None
        return held[0].fetch(), held[1:]

    @blocking
    def get_dataset(self, name: Any, default: Any = _NO_DEFAULT) -> Any:
        """Returns a published value, whose futures are this client's, or a list for a list."""
        if isinstance(name, list):
            return [self.get_dataset(each, default, asynchronous=False) for each in name]
        if (found := self.read_dataset(name)) is None:
            if default is _NO_DEFAULT:
                raise KeyError(f"Dataset '{name}' not found")
            return default
        with handles.receiving(self):
            return pickle.loads(found[0])

    @blocking
    def unpublish_dataset(self, name: Any) -> None:
        """Removes a name or a list of names. One that is not published is ignored."""
        for each in name if isinstance(name, list) else [name]:
            if (status := self.connection.call("cc_unpublish", _encode(each))) != errors.NAME:
                check(status)

    @blocking
    def list_datasets(self) -> list[Any]:
        array, count = ctypes.POINTER(ctypes.c_char_p)(), ctypes.c_size_t()
        check(self.connection.call("cc_list_names", byref(array), byref(count)))
        texts = [each.decode(errors="replace") for each in array[: count.value]]
        ctypes.CDLL(None).free(array)
        ours = (each.removeprefix(_PREFIX) for each in texts if each.startswith(_PREFIX))
        return sorted(map(ast.literal_eval, ours), key=str)

    @property
    def datasets(self) -> MutableMapping[Any, Any]:
        return _Datasets(self)


class _Datasets(MutableMapping[Any, Any]):
    """With an asynchronous client, an item is awaited and `async for` gives the names."""

    def __init__(self, client: DatasetMethods) -> None:
        self._client = client

    def __getitem__(self, name: Any) -> Any:
        return self._client.get_dataset(name)

    def __setitem__(self, name: Any, value: Any) -> None:
        self._client.publish_dataset(value, name=name, asynchronous=False)

    def __delitem__(self, name: Any) -> None:
        self._client.unpublish_dataset(name, asynchronous=False)

    def __contains__(self, name: Any) -> bool:
        return name in self._client.list_datasets(asynchronous=False)

    def __iter__(self) -> Iterator[Any]:
        names: list[Any] = self._client.list_datasets(asynchronous=False)
        return iter(names)

    async def __aiter__(self) -> AsyncIterator[Any]:
        for name in await self._client.list_datasets(asynchronous=True):
            yield name

    def __len__(self) -> int:
        return len(self._client.list_datasets(asynchronous=False))
