"""What a task that `Client.submit_gang` has submitted may call: its rank, and collective operations.

All members make the same collective calls in the same order, on arrays of NumPy, CuPy or PyTorch with
the same dtype and shape. Each call returns a new array of its input's library. On a GPU the work is
enqueued on that library's current stream.

A call raises ValueError if the members disagree, and CancelledError once another has failed or died.
"""

import operator
from typing import Any

from cudacluster._binding import capi
from cudacluster._binding.collectives import Operation
from cudacluster._gang import buffers, member
from cudacluster._gang.buffers import Buffer
from cudacluster._serialization import codec

__all__ = [
    "allgather",
    "allreduce",
    "alltoall",
    "barrier",
    "broadcast",
    "is_aborted",
    "nccl_communicator",
    "rank",
    "reduce_scatter",
    "size",
]


def rank() -> int:
    return member.current().rank


def size() -> int:
    return member.current().size


def is_aborted() -> bool:
    """Whether another member has failed or died. The function should then return soon."""
    return member.current().is_aborted()


def nccl_communicator() -> int:
    """Returns the address of the gang's ncclComm_t, which the worker owns. All members call this."""
    return member.current().nccl_communicator()


def barrier() -> None:
    """Waits until all members have called it. It does not wait for the GPU."""
    member.current().take_part(Operation.BARRIER)


def _perform(
    operation: Operation, source: Buffer, shape: tuple[int, ...], op: str | None = None
) -> Any:
    elements = {"count": source.frame.size} if op is None else source.as_numbers(op)
    return _fill(buffers.allocate(source.layout._replace(shape=shape)), operation, source, elements)


def _fill(target: Buffer, operation: Operation, source: Buffer, fields: dict[str, int]) -> Any:
    member.current().take_part(
        operation,
        layout=f"{source.layout.dtype}{list(source.layout.shape)}".encode(),
        input=source.frame.address,
        output=target.frame.address,
        **target.place(),
        **fields,
    )
    return target.frame.owner


def _shape_of_block(source: Buffer) -> tuple[int, ...]:
    shape, n_blocks = source.layout.shape, size()
    if not shape or shape[0] % n_blocks != 0:
        raise ValueError(f"the first axis of the shape {shape} cannot be cut into {n_blocks} parts")
    return shape[0] // n_blocks, *shape[1:]


def allreduce(array: Any, op: str = "sum") -> Any:
    """Reduces the members' arrays, element by element, by "sum", "prod", "min", "max" or "avg"."""
    source = buffers.take(array)
    result = _perform(Operation.ALLREDUCE, source, source.layout.shape, op)
    return result[()] if buffers.is_scalar(array) else result


def broadcast(array: Any = None, root: int = 0) -> Any:
    """Returns a copy of the root's array. What the other members give is ignored."""
    if not 0 <= operator.index(root) < size():
        raise ValueError(f"root is {root}, and the gang has {size()} members")
    source = buffers.take(array) if rank() == root else None
    header = b"" if source is None else codec.metadata_of(source.layout)
    if len(header) > capi.MAX_METADATA_SIZE:
        raise ValueError(f"the array has more than {codec.MAX_AXES} axes")
    header = header.ljust(capi.MAX_METADATA_SIZE)
    layout = codec.layout_of(member.current().exchange(Operation.BROADCAST, "array", header, root))
    assert layout is not None
    target = buffers.allocate(layout)
    fields = {"count": target.frame.size, "root": root}
    return _fill(target, Operation.BROADCAST, source or target, fields)


def allgather(array: Any) -> Any:
    """Joins the members' arrays along the first axis. Scalars become a vector."""
    source = buffers.take(array)
    length, *rest = source.layout.shape or (1,)
    return _perform(Operation.ALLGATHER, source, (size() * length, *rest))


def reduce_scatter(array: Any, op: str = "sum") -> Any:
    """Reduces as `allreduce` does, cuts the first axis evenly, and returns this member's part."""
    source = buffers.take(array)
    return _perform(Operation.REDUCE_SCATTER, source, _shape_of_block(source), op)


def alltoall(array: Any) -> Any:
    """Cuts the first axis evenly, sends part r to rank r, and joins the parts that come by rank."""
    source = buffers.take(array)
    _shape_of_block(source)
    return _perform(Operation.ALLTOALL, source, source.layout.shape)
