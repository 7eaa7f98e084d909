"""The functions of extension/worker/kernels, with their types."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, NewType, Protocol

from cudacluster._binding import extensions

Plan = NewType("Plan", object)

# This has an input's metadata, its size, and whether it has bytes that kernels can read.
TaskInput = tuple[bytes, int, bool]


class Output(NamedTuple):
    """Only `run_task` reads these fields."""

    size: int
    metadata: bytes = b""
    viewed_input: int = -1  # The output may be the bytes at `offset` in this input.
    offset: int = 0


class Launch(NamedTuple):
    kernel: int  # This is a CUfunction, which has one parameter.
    n_blocks: int
    n_threads: int
    arguments: bytes
    relocations: bytes  # Each is two uint32: a 64-bit word of `arguments`, and a buffer.


class Module(Protocol):
    def make_plan(
        self,
        launcher: int,
        n_inputs: int,
        scratch_size: int,
        outputs: tuple[Output, ...],
        launches: tuple[Launch, ...],
        /,
    ) -> Plan:
        """The launcher is the address of cuLaunchKernel()."""

    def launch(self, plan: Plan, stream: int, buffers: list[int], /) -> None:
        """The buffers are the addresses of the inputs, the outputs and the scratch memory."""

    def run_task(
        self,
        known: dict[Any, Plan | None],
        find: Callable[[bytes, bytes, list[TaskInput], int], Plan | None],
        call: int,
        parameters: bytes,
        /,
    ) -> bool:
        """Returns whether a plan has done the work of the cc_call at that address.

        If the task's key is not known, `find` gets it, with the parameters, the inputs and the
        number of outputs.
        """

    def count_launches(self) -> int:
        """Returns how many fused kernels this process has launched."""


@cache
def module() -> Module:
    found: Module = extensions.load("worker").kernels
    return found
