"""Drafts the plan for a run of steps from its arrays, and launches that plan on others."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from cudacluster._kernels import native, tracing
from cudacluster._kernels.compiler.targets import Target
from cudacluster._kernels.plans import Draft
from cudacluster._kernels.symbolic.expressions import Input, Memory, View
from cudacluster._kernels.symbolic.symbols import Symbol
from cudacluster._serialization.programs import Program

# This makes a part of the results from the plan's arrays: first its inputs, and then its outputs.
Builder = Callable[[list[Any]], Any]


def _with_symbols(value: Any, library: Any, symbols: list[Symbol]) -> Any:
    """Numbers the arrays in the order in which `runs` finds them."""
    kind = type(value)
    if kind is library.ndarray:
        memory = Memory(len(symbols), 0, value.strides)
        symbols.append(tracing.symbol_at(library, value.shape, value.dtype, memory))
        return symbols[-1]
    if kind is list or kind is tuple:
        return kind([_with_symbols(each, library, symbols) for each in value])
    if kind is dict:
        return {key: _with_symbols(each, library, symbols) for key, each in value.items()}
    return value


class PlannedRun:
    def __init__(
        self, target: Target, program: Program, values: Sequence[Any], stored: Collection[int]
    ) -> None:
        """`stored` has the positions of the outputs that become the task's results."""
        self._target, self._library = target, target.library()
        self._symbols: list[Symbol] = []
        results = tracing.trace(program, _with_symbols(list(values), self._library, self._symbols))
        self._drafter = tracing.Drafter(len(self._symbols))
        self._places = {each.view: i for i, each in enumerate(self._symbols)}
        self._allocations: list[tuple[Any, ...]] = []
        self._builders = [self._builder(each, i in stored) for i, each in enumerate(results)]
        self.draft: Draft = self._drafter.draft()

    def _array_builder(self, view: View, is_stored: bool) -> Builder:
        if view not in self._places:
            # Storing a result with gaps would copy it, so that may as well be done here.
            buffer, offset, strides = view.memory()
            if isinstance(view.node, Input) and (not is_stored or view.order() or 0 in strides):
                make_view = self._target.view
                return lambda arrays: make_view(arrays[buffer], offset, view.shape, strides)
            layout = tracing.layout_for(self._target.name, view)
            self._places[view] = len(self._symbols) + len(self._allocations)
            self._allocations.append((layout.shape, view.node.dtype, layout.order))
            self._drafter.add_output(native.Output(tracing.size_of(view)), [(view, 0)])
        place = self._places[view]
        return lambda arrays: arrays[place]

    def _builder(self, result: Any, is_stored: bool) -> Builder:
        kind = type(result)
        if kind is Symbol:
            return self._array_builder(result.view, is_stored)
        if kind is list or kind is tuple:
            items = [self._builder(each, is_stored) for each in result]
            return lambda arrays: kind([item(arrays) for item in items])
        if kind is dict:
            members = {key: self._builder(each, is_stored) for key, each in result.items()}
            return lambda arrays: {key: member(arrays) for key, member in members.items()}
        return lambda arrays: result

    def _launch(
        self, plan: native.Plan, stream: int, arrays: list[Any], addresses: list[Any]
    ) -> list[Any]:
        empty, address = self._library.empty, self._target.address
        for allocation in self._allocations:
            arrays.append(empty(*allocation))
            addresses.append(address(arrays[-1]))
        # The allocator reuses this memory only in the order of the stream.
        scratch = empty(self.draft.scratch_size, "u1") if self.draft.scratch_size else None
        addresses.append(0 if scratch is None else address(scratch))
        native.module().launch(plan, stream, addresses)
        return [build(arrays) for build in self._builders]

    def launcher(self, plan: native.Plan) -> Callable[[int, list[Any], list[Any]], list[Any]]:
        """The result takes a stream, the arrays and their addresses, and returns the outputs."""
        return partial(self._launch, plan)
