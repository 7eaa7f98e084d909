"""Drafts the plan for a whole task, from the metadata of its inputs."""

import io
import pickle
from typing import Any

from cudacluster._kernels import native, tracing
from cudacluster._kernels.compiler.targets import Target
from cudacluster._kernels.plans import Draft
from cudacluster._kernels.symbolic.expressions import Input, UnsupportedError, View
from cudacluster._kernels.symbolic.symbols import Symbol
from cudacluster._serialization import codec, named_arrays
from cudacluster._serialization.arrays import Layout
from cudacluster._serialization.programs import Program

# A smaller part of an input is copied, which costs little and lets the input go.
_SMALLEST_VIEW = 16 * 2**10

_PLAIN_GLOBALS = {
    ("builtins", "slice"),
    ("builtins", "Ellipsis"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "scalar"),
}


class _PlainUnpickler(pickle.Unpickler):
    """The steps may yet unpickle the same bytes, so this refuses whatever could have an effect."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _PLAIN_GLOBALS:
            raise UnsupportedError(f"{module}.{name} is not plain")
        return super().find_class(module, name)


def _load_plain(data: bytes) -> Any:
    return _PlainUnpickler(io.BytesIO(data)).load()


def _read_input(target: Target, index: int, given: native.TaskInput, layout: Layout | None) -> Any:
    metadata, size, is_readable = given
    metadata = metadata.removeprefix(codec.PLAIN).removeprefix(codec.COPIED)
    if metadata.startswith(codec.INLINE):
        return _load_plain(metadata.removeprefix(codec.INLINE))

    def symbol(layout: Layout | None, offset: int) -> Symbol:
        if layout is None or layout.library not in (target.name, "any") or not is_readable:
            raise UnsupportedError("an input is not an array on the device")
        result = tracing.symbol_of(target.library(), layout, index, offset)
        if offset + tracing.size_of(result.view) > size:
            raise UnsupportedError("an input is smaller than its layout")
        return result

    container = named_arrays.join(metadata, lambda member: symbol(member.layout, member.offset))
    if container is not None:
        return container
    return symbol(codec.layout_of(metadata) if metadata else layout, 0)


def _add_array(drafter: tracing.Drafter, name: str, view: View, is_literal: list[bool]) -> None:
    size, metadata = tracing.size_of(view), codec.metadata_of(tracing.layout_for(name, view))
    if len(view.shape) > codec.MAX_AXES:
        raise UnsupportedError("a result has too many axes")
    buffer, offset, _ = view.memory()
    is_part_of_input = isinstance(view.node, Input) and view.order() and not is_literal[buffer]
    if is_part_of_input and size >= _SMALLEST_VIEW:
        drafter.add_output(native.Output(size, metadata, buffer, offset))
    else:
        drafter.add_output(native.Output(size, metadata), [(view, 0)])


def _add_named_arrays(drafter: tracing.Drafter, name: str, result: Any) -> None:
    if type(result) is not dict or any(type(each) is not Symbol for each in result.values()):
        raise UnsupportedError("a result is neither an array nor a dict of arrays")
    layouts = {key: tracing.layout_for(name, each.view) for key, each in result.items()}
    if (metadata := named_arrays.metadata_of(layouts)) is None:
        raise UnsupportedError("a result's layouts do not fit its metadata")
    members = named_arrays.members_of(metadata)
    output = native.Output(members[-1].offset + members[-1].size, metadata)
    drafter.add_output(output, [(result[each.name].view, each.offset) for each in members])


def draft(
    target: Target,
    program: Program,
    parameters: bytes,
    inputs: list[native.TaskInput],
    n_outputs: int,
) -> Draft:
    layouts = program.layouts or [None] * len(inputs)
    values = [_read_input(target, i, *each) for i, each in enumerate(zip(inputs, layouts))]
    results = tracing.trace(program, [*values, *(_load_plain(parameters) if parameters else ())])
    if program.spreads:
        results = list(results[0])
    if len(results) != n_outputs:
        raise UnsupportedError("the task has another number of outputs")
    drafter = tracing.Drafter(len(inputs))
    is_literal = [metadata.startswith(codec.COPIED) for metadata, _, _ in inputs]
    for result in results:
        if type(result) is Symbol:
            _add_array(drafter, target.name, result.view, is_literal)
        else:
            _add_named_arrays(drafter, target.name, result)
    return drafter.draft()
