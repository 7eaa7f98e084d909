"""Makes the worker's pool RMM's memory resource, which cuDF, cuML and XGBoost allocate from."""

from types import ModuleType
from typing import Any

from cudacluster._worker.memory.native import Loan, allocator

_loans: dict[int, Loan] = {}


def _allocate(size: int, stream: Any = None) -> int:
    """An older RMM does not name the stream."""
    if size == 0:
        return 0
    describe = getattr(stream, "__cuda_stream__", None)
    loan = allocator().borrow(size, None if describe is None else describe()[1])
    _loans[loan.address] = loan
    return loan.address


def _deallocate(address: int, size: int, stream: Any = None) -> None:
    if (describe := getattr(stream, "__cuda_stream__", None)) is not None:
        allocator().note_stream(address, describe()[1])
    _loans.pop(address, None)


def install(rmm: ModuleType) -> None:
    rmm.mr.set_per_device_resource(0, rmm.mr.CallbackMemoryResource(_allocate, _deallocate))
