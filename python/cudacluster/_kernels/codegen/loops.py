"""A loop is the work of one kernel: a body that is evaluated at each point of a shape."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cudacluster._kernels.symbolic.expressions import Cost, Memory, Shape


class Access(NamedTuple):
    dtype: Any
    memory: Memory  # It has a stride for each axis of the loop.


class Reducer(NamedTuple):
    code: str
    identity: bytes


@dataclass(slots=True)
class Loop:
    """The body calls its loads in.xN, its scalars sN, and the values of its statements vN.

    A loop with a reducer has one store, and reduces the axes along which that has the stride 0.
    """

    shape: Shape
    reducer: Reducer | None = None
    loads: list[Access] = field(default_factory=list)
    scalars: list[tuple[Any, bytes]] = field(default_factory=list)  # dtypes and values
    statements: list[tuple[Any, str]] = field(default_factory=list)  # dtypes and expressions
    stores: list[Access] = field(default_factory=list)
    results: list[str] = field(default_factory=list)  # Each store writes the value of this name.
    cost: Cost = Cost.FEW  # This is that of the costliest statement.
