"""Runs a program on symbols, and drafts the plan that writes its results.

This and the modules that it imports need NumPy, so they are loaded when the first array comes.
"""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from cudacluster._kernels import native, recognition, steps
from cudacluster._kernels.codegen.fusion import Fusion
from cudacluster._kernels.plans import Draft
from cudacluster._kernels.symbolic import expressions, operations
from cudacluster._kernels.symbolic.expressions import Input, Memory, Shape, UnsupportedError, View
from cudacluster._kernels.symbolic.symbols import Symbol
from cudacluster._serialization.arrays import Layout
from cudacluster._serialization.programs import Program, Step


class UnsupportedStepError(UnsupportedError):
    def __init__(self, number: int) -> None:
        super().__init__(f"step {number} cannot run on symbols")
        self.number = number


def symbol_at(library: Any, shape: Shape, dtype: Any, memory: Memory) -> Symbol:
    dtype = np.dtype(dtype)
    if dtype not in operations.TYPES or dtype.metadata is not None:
        raise UnsupportedError(f"kernels have no {dtype}")
    return Symbol(library, expressions.whole(Input(shape, dtype, memory)))


def symbol_of(library: Any, layout: Layout, buffer: int, offset: int) -> Symbol:
    shape, dtype = tuple(layout.shape), np.dtype(layout.dtype)
    step = -1 if layout.order == "F" else 1
    strides = expressions.c_strides(shape[::step], dtype.itemsize)[::step]
    return symbol_at(library, shape, dtype, Memory(buffer, offset, strides))


def _introduce_symbols_to_dask() -> None:
    """Dask would otherwise put the count of a symbol's elements in a NumPy array."""
    if (backends := sys.modules.get("dask.array.backends")) is not None:
        backends.numel_lookup.register(Symbol, backends._numel_arraylike)


def _is_traceable(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_traceable, value))
    if type(value) is dict:
        return recognition.is_plain(list(value)) and all(map(_is_traceable, value.values()))
    return type(value) is Symbol or recognition.is_plain(value)


def _trace_step(step: Step, registers: list[Any]) -> Any:
    function = registers[step.function]
    if not all(_is_traceable(registers[each]) for each in step.arguments):
        raise UnsupportedError("an argument is neither an array nor plain")
    result = steps.call(step, recognition.for_symbols(function), registers)
    if recognition.is_of_cupy(function) and type(result) is not Symbol:
        raise UnsupportedError("CuPy would make an array where NumPy has made a number")
    if not _is_traceable(result):
        raise UnsupportedError("the result is neither an array nor plain")
    return result


def trace(program: Program, values: Sequence[Any]) -> list[Any]:
    """Returns the values of the output registers. The program's functions must all be known."""
    _introduce_symbols_to_dask()
    registers = [*program.constants, *values]
    for number, step in enumerate(program.steps):
        try:
            registers.append(_trace_step(step, registers))
        except Exception as error:
            raise UnsupportedStepError(number) from error
    return [registers[each] for each in program.outputs]


def layout_for(name: str, view: View) -> Layout:
    """Returns the layout in which a result is written. Unless it is dense, that is in C order."""
    if any(stride == 0 and n > 1 for stride, n in zip(view.memory().strides, view.shape)):
        raise UnsupportedError("a broadcast result is smaller as it is")
    return Layout(name, view.node.dtype.str, view.shape, view.order() or "C")


def size_of(view: View) -> int:
    return int(math.prod(view.shape) * view.node.dtype.itemsize)


class Drafter:
    """Collects the outputs of a plan."""

    def __init__(self, n_inputs: int) -> None:
        self._n_inputs = n_inputs
        self._outputs: list[native.Output] = []
        self._writes: list[tuple[View, int, int]] = []

    def add_output(self, output: native.Output, contents: Sequence[tuple[View, int]] = ()) -> None:
        """Each of the contents is written at its offset, as layout_for() describes it."""
        buffer = self._n_inputs + len(self._outputs)
        self._outputs.append(output)
        for view, offset in contents:
            if view.order() == "F":
                view = view.transpose(range(len(view.shape))[::-1])
            self._writes.append((view, buffer, offset))

    def draft(self) -> Draft:
        fusion = Fusion(self._n_inputs + len(self._outputs))
        fusion.write(self._writes)
        sources = [source for source, _ in fusion.launches]
        launches = [launch for _, launch in fusion.launches]
        return Draft(self._n_inputs, fusion.scratch_size, self._outputs, launches, sources)
