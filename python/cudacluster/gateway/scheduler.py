"""The gateway: a `distributed.Scheduler` in front of the cluster."""

from typing import Any

import distributed

from cudacluster.client import Client
from cudacluster.gateway.comm import WithoutHTTP


class Gateway(WithoutHTTP, distributed.Scheduler):
    def __init__(self, client: Client, **options: Any) -> None:
        self.native = client
        super().__init__(**options)
