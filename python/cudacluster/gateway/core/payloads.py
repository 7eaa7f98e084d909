"""Converts values between the cluster's bytes and `distributed`'s, without loading them.

The gateway wraps the bytes in a pickle that calls a loader, and the client or worker that unpickles
it does the work. So the gateway needs neither the value's classes nor a GPU.
"""

import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from dask.typing import Key
from distributed.protocol.compression import decompress
from distributed.protocol.serialize import (
    Serialized,
    merge_and_deserialize,
    pickle_dumps,
    serialize_and_split,
)

from cudacluster._client.transfers import Raw
from cudacluster._serialization import codec


class Deferred:
    """Stands in a pickle for the result of a call, which unpickling makes."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def for_client(value: Deferred) -> Serialized:
    return Serialized(*pickle_dumps(value))


def load_serialized(header: dict[str, Any], frames: Sequence[Any]) -> Any:
    views = [memoryview(each) for each in frames]
    return merge_and_deserialize(
        header, decompress(header, views) if "compression" in header else views
    )


def from_client(value: Serialized) -> Deferred:
    return Deferred(
        load_serialized, value.header, [pickle.PickleBuffer(each) for each in value.frames]
    )


def _load_results(objects: Mapping[Key, tuple[Any, ...]]) -> dict[Key, Any]:
    return {
        key: codec.unpack(metadata, codec.HostBytes(memoryview(data)), layout)
        for key, (metadata, data, layout) in objects.items()
    }


def results_for_client(objects: Mapping[Key, Raw]) -> Serialized:
    """Returns what a client reads as a dict of the values."""
    parts = {
        key: (metadata, pickle.PickleBuffer(data) if data else b"", layout)
        for key, (metadata, data, layout) in objects.items()
    }
    return for_client(Deferred(_load_results, parts))


def inline_results_for_client(metadata: Mapping[Key, bytes]) -> Serialized:
    """Does the same for objects whose values lie in their metadata."""
    parts = {key: (each, b"", None) for key, each in metadata.items()}
    return for_client(Deferred(_load_results, parts))


def serialize_with(serializers: Sequence[str], value: Any) -> tuple[dict[str, Any], list[bytes]]:
    """Runs as a task, for a client that allows only some serializers."""
    header, frames = serialize_and_split(value, serializers=serializers, on_error="message")
    return header, [bytes(each) for each in frames]
