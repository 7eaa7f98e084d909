"""The base class of `Client` and `LocalCUDACluster`: `with`, the dashboard and notebook views."""

from abc import ABC, abstractmethod
from typing import Any, Self

from cudacluster._client.connection import Connection
from cudacluster._client.timing import Timeout, seconds, wait_in_slices


class _Workers(dict[str, dict[str, Any]]):
    """The workers' statuses by address. Like `workers=`, indexing takes a name too."""

    def __missing__(self, name: str) -> dict[str, Any]:
        for worker in self.values():
            if worker["name"] == name:
                return worker
        raise KeyError(name)


def _as_in_distributed(worker: dict[str, Any]) -> dict[str, Any]:
    added = {"type": "Worker", "status": worker["state"], "memory_limit": worker["memory_bytes"]}
    return added | worker


def scheduler_info(connection: Connection) -> dict[str, Any]:
    info = connection.describe()
    workers = [_as_in_distributed(each) for each in info["workers"]]
    return info | {
        "type": "Scheduler",
        "workers": _Workers((each["address"] or each["name"], each) for each in workers),
        "n_workers": len(workers),
        "total_threads": sum(each["nthreads"] for each in workers),
        "total_memory": sum(each["memory_limit"] for each in workers),
    }


class Connected(ABC):
    connection: Connection

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def dashboard_link(self) -> str | None:
        link: str | None = self.connection.describe()["dashboard"]
        return link

    def wait_for_workers(self, n_workers: int, timeout: Timeout = None) -> None:
        call = self.connection.call
        if not wait_in_slices(timeout, lambda span: call("cc_wait_for_workers", n_workers, span)):
            n_present = len(self.connection.workers())
            raise TimeoutError(
                f"only {n_present} of {n_workers} workers came in {seconds(timeout)} s"
            )

    def _repr_html_(self) -> str | None:
        from html import escape  # Its tables are slow to load, and only notebooks need them.

        try:
            status = self.connection.describe()
        except ConnectionError:
            return None
        rows = {"Scheduler": escape(status["address"]), "Workers": str(len(status["workers"]))}
        if status["dashboard"] is not None:
            link = escape(status["dashboard"])
            rows["Dashboard"] = f'<a href="{link}" target="_blank">{link}</a>'
        cells = "".join(f"<tr><th>{name}</th><td>{value}</td></tr>" for name, value in rows.items())
        return f"<h3>{escape(type(self).__name__)}</h3><table>{cells}</table>"
