"""Finds the results of a Dask graph that the cluster has, and puts their futures in its nodes.

`extension/client/graph/digests.h` says what a node's digest covers.
"""

import ctypes
import re
from array import array
from collections.abc import Callable, Hashable
from typing import Any

from cudacluster._binding import capi
from cudacluster._binding.compiled_client import Nodes
from cudacluster._client import digests, handles
from cudacluster._client.future import Future, adopt
from cudacluster._client.owner import Owner
from cudacluster._dask.reading import Kind

# These are the names of functions that write, and of the modules of arrays that others may rewrite.
# A task that has one of them in its pickle runs each time, and so do those that depend on it.
_VOLATILE = re.compile(
    rb"store_chunk|load_chunk|_finalize_store|_write_csv|_pd_to_hdf|_to_sql_chunk|ToParquet"
    rb"|write_partition|write_json_partition|_to_textfiles_chunk|_write_avro_part|\x04save\x94"
    rb"|zarr\.core|h5py\.|h5pickle|xarray\.backends|tiledb\.|\x05numpy\x94\x8c\x04load\x94"
)
_KEY_SIZE = 2 * digests.SIZE + 1
_KEYS_IN_A_REQUEST = 2**20


class KnownKeys:
    def __init__(self, client: Owner) -> None:
        self._client = client
        self._forms = digests.Forms(_VOLATILE)
        self.found: dict[int, Future] = {}  # The cluster has these, by their keys' positions.

    def describe(self, value: Any) -> bytes:
        try:
            return digests.digest_of(self._forms.of(value))
        except Exception:  # noqa: BLE001
            return digests.unique()  # If it cannot be pickled, submitting it says so.

    def describe_alone(self, value: Any) -> bytes:
        """Also fetches the handles of the futures in the value, as `substitute` does for all."""
        self._forms.futures.clear()
        return self._forms.settle(lambda: self.describe(value))

    def _find(self, keys: bytes) -> None:
        address = capi.address_of(memoryview(keys))
        addresses = range(address, address + len(keys), _KEY_SIZE)
        for start in range(0, len(addresses), _KEYS_IN_A_REQUEST):
            part = array("Q", addresses[start : start + _KEYS_IN_A_REQUEST])
            pointers = (ctypes.c_char_p * len(part)).from_buffer(part)
            ids = (ctypes.c_uint64 * len(part))()
            try:
                capi.check(self._client.connection.call("cc_find_keys", pointers, len(part), ids))
            finally:
                if bytes(ids) != bytes(ctypes.sizeof(ids)):
                    for position, id in enumerate(ids[:], start):
                        if id:
                            self.found[position] = Future(self._client, id, "known")

    def substitute(self, nodes: Nodes, workers: bytes | Callable[[Hashable], bytes]) -> None:
        """Gives the nodes their digests, and leaves out all that leads only to known results."""
        handles.export(nodes.list_values(Kind.FUTURE))
        nonce = digests.unique()
        keys = self._forms.settle(lambda: nodes.identify(self.describe, workers, nonce))
        adopt(self._client, list(self._forms.futures))  # One round trip serves all the tasks.
        self._find(keys)
        if self.found:
            nodes.substitute(self.found)
