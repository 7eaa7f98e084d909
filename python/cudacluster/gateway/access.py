"""How a process gets into the gateway: it asks over a connection that the cluster's key has opened.

The answer is a property of the cluster, with the gateway's address and credentials or with the
reason why there is no gateway. The process remembers each answer for the backends of comm.py.
"""

import json
from dataclasses import dataclass

from cudacluster._client import properties
from cudacluster._client.connection import Connection
from cudacluster._client.timing import Timeout, seconds
from cudacluster.errors import ClusterError
from cudacluster.gateway.credentials import Credentials

PROPERTY = "gateway"
SCHEDULER_SCHEME = "cudacluster"
TLS_SCHEME = "cudacluster+tls"
DEFAULT_TIMEOUT = 120


@dataclass(frozen=True)
class Access:
    scheduler_address: str
    address: str  # The gateway listens here.
    credentials: Credentials

    def encode(self) -> bytes:
        addresses = {"scheduler_address": self.scheduler_address, "address": self.address}
        secrets = {"certificate": self.credentials.certificate, "key": self.credentials.key}
        return json.dumps(addresses | secrets).encode()


# The keys are schedulers' addresses, as this process dials them. The latest comes last.
known: dict[str, Access] = {}


def remember(address: str, found: Access) -> Access:
    """Returns an equal record if there is one already, whose TLS contexts may have been made."""
    earlier = known.get(address)
    if earlier == found:
        return earlier
    known[address] = found
    return found


def encode_failure(error: BaseException) -> bytes:
    return json.dumps({"error": f"{type(error).__name__}: {error}"[:1000]}).encode()


def adopt(value: bytes) -> Access:
    """Takes the value of PROPERTY. Raises ClusterError if the gateway could not start."""
    fields = json.loads(value)
    if "error" in fields:
        raise ClusterError(f"the scheduler's process cannot start its gateway: {fields['error']}")
    credentials = Credentials(fields["certificate"], fields["key"])
    found = Access(fields["scheduler_address"], fields["address"], credentials)
    return remember(found.scheduler_address, found)


def peek(connection: Connection) -> Access | None:
    """Returns None unless the gateway has been started. It does not wait."""
    value = properties.read(connection, PROPERTY)
    return None if value is None or "error" in json.loads(value) else adopt(value)


def request(connection: Connection, timeout: Timeout = None) -> Access:
    """Has the gateway started unless it runs, and waits for it."""
    value = properties.read(connection, PROPERTY)
    if value is not None:
        return adopt(value)
    address = connection.describe()["address"]
    if not address.startswith(f"{SCHEDULER_SCHEME}://"):
        raise ClusterError(
            f"the scheduler at {address} has no gateway for Dask's distributed: "
            "start it with cudacluster-python-scheduler, or as a LocalCUDACluster"
        )
    properties.write(connection, properties.GATEWAY_WANTED, b"")
    span = seconds(timeout) or DEFAULT_TIMEOUT
    value = properties.read(connection, PROPERTY, span)
    if value is None:
        raise TimeoutError(f"the scheduler at {address} has not started its gateway in {span:g} s")
    return adopt(value)
