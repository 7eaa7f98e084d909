"""Turns expressions into as few loops as it can, and gives memory to what lies between them.

Element-wise nodes are computed where they are read. Only results, reductions and concatenations
that are read across their pieces are written to memory.
"""

import math
from collections.abc import Sequence

from cudacluster._kernels.codegen import geometry, source
from cudacluster._kernels.codegen.loops import Access, Loop, Reducer
from cudacluster._kernels.symbolic import expressions
from cudacluster._kernels.symbolic.expressions import (
    FIXED,
    Concatenation,
    Coordinate,
    Index,
    Input,
    Map,
    Memory,
    Node,
    Reduction,
    Scalar,
    Shape,
    UnsupportedError,
    View,
    along,
)

_ALIGNMENT = 256

# In a loop of this many points, a costly operand that is broadcast is worth a kernel of its own.
_LARGE_LOOP = 2**20
# Slices of a concatenation are cut from a copy of all of it, unless their pieces are this large.
_LARGE_PIECE = 2**18
_MAX_STATEMENTS = 256
_MAX_STORES = 4  # More results than this get a loop each.


def _align(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _replace(index: Index, axis: int, coordinate: Coordinate) -> Index:
    return (*index[:axis], coordinate, *index[axis + 1 :])


def _find_piece(node: Concatenation, index: Index, shape: Shape) -> tuple[Node, Index] | None:
    """Returns the piece's node and the index into it, if all that is read lies in one piece."""
    axis, start, step = index[node.axis]
    last = start if axis == FIXED else start + step * (shape[axis] - 1)
    for piece in node.pieces:
        length = piece.shape[node.axis]
        if 0 <= start < length and 0 <= last < length:
            inside = _replace(index, node.axis, (axis, start, step))
            return piece.node, expressions.compose(piece.coordinates, inside)
        start, last = start - length, last - length
    return None


class _Body:
    """Writes the body of one loop, in which each value is computed once."""

    def __init__(self, fusion: "Fusion", loop: Loop) -> None:
        self.fusion, self.loop = fusion, loop
        self.names: dict[tuple[Node, Index], str] = {}
        self.size = math.prod(loop.shape)

    def store(self, view: View, target: Memory) -> None:
        self.loop.results.append(self._name(view.node, view.coordinates))
        self.loop.stores.append(Access(view.node.dtype, target))

    def _name(self, node: Node, index: Index) -> str:
        if (node, index) not in self.names:
            self.names[node, index] = self._evaluate(node, index)
        return self.names[node, index]

    def _is_inlined(self, node: Map) -> bool:
        is_repeated = self.size >= max(_LARGE_LOOP, 4 * math.prod(node.shape))
        return node not in self.fusion.places and not (node.is_costly and is_repeated)

    def _evaluate(self, node: Node, index: Index) -> str:
        loop = self.loop
        if isinstance(node, Scalar):
            loop.scalars.append((node.dtype, node.data))
            return f"scalars.s{len(loop.scalars) - 1}"
        if isinstance(node, Map) and self._is_inlined(node):
            names = [
                self._name(view.node, expressions.compose(view.coordinates, index))
                for view in node.operands
            ]
            if node.code == "{0}" and node.dtype == node.operands[0].node.dtype:
                return names[0]
            if len(loop.statements) == _MAX_STATEMENTS:
                raise UnsupportedError("a kernel would take too long to compile")
            loop.cost = max(loop.cost, node.cost)
            loop.statements.append((node.dtype, node.code.format(*names)))
            return f"v{len(loop.statements) - 1}"
        if isinstance(node, Concatenation) and (found := _find_piece(node, index, loop.shape)):
            return self._name(*found)
        loop.loads.append(Access(node.dtype, self.fusion.place(node).at(index, len(loop.shape))))
        return f"in.x{len(loop.loads) - 1}"


def _without_copies(view: View) -> View:
    """A view that is about to be written to its own memory need not be copied first."""
    while isinstance(node := view.node, Map) and node.code == "{0}":
        if node.operands[0].node.dtype != node.dtype:
            break
        view = node.operands[0].select(view.shape, view.coordinates)
    return view


def _cut(view: View) -> list[tuple[View, Index]] | None:
    """Divides a view of a concatenation among the pieces. Each part has its index in the view."""
    node = view.node
    if not isinstance(node, Concatenation) or view.coordinates[node.axis][2] != 1:
        return None
    axis, start, _ = view.coordinates[node.axis]
    parts, end = [], -start
    for piece in node.pieces:
        begin, end = end, end + piece.shape[node.axis]
        first, length = max(begin, 0), min(end, view.shape[axis]) - max(begin, 0)
        if length > 0:
            shape = (*view.shape[:axis], length, *view.shape[axis + 1 :])
            index = _replace(expressions.whole_index(shape), axis, along(axis, length, first))
            inside = expressions.compose(view.coordinates, index)
            inside = _replace(inside, node.axis, along(axis, length, first - begin))
            parts.append((piece.select(shape, inside), index))
    return parts


def _is_all_of_node(view: View) -> bool:
    return view.order() == "C" and math.prod(view.shape) == math.prod(view.node.shape)


class Fusion:
    def __init__(self, scratch_buffer: int) -> None:
        self.scratch_buffer = scratch_buffer
        self.scratch_size = 0
        self.launches: list[source.Launch] = []
        self.places: dict[Node, Memory] = {}  # The launches so far write these nodes.

    def _scratch(self, shape: Shape, item_size: int) -> Memory:
        offset = self.scratch_size
        self.scratch_size += _align(math.prod(shape) * item_size)
        return Memory(self.scratch_buffer, offset, expressions.c_strides(shape, item_size))

    def place(self, node: Node) -> Memory:
        """Returns where the node's elements lie, once the launches so far have run."""
        if isinstance(node, Input):
            return node.memory
        if node not in self.places:
            self._write_node(node, self._scratch(node.shape, node.dtype.itemsize))
        return self.places[node]

    def _map(self, stores: Sequence[tuple[View, Memory]]) -> source.Part:
        body = _Body(self, Loop(stores[0][0].shape))
        for view, target in stores:
            body.store(view, target)
        return source.Part(body.loop, geometry.divide(body.loop))

    def _pieces(self, view: View, target: Memory) -> list[source.Part]:
        """Writes a concatenation, or a slice of one, straight from its pieces."""
        node = view.node
        cuts = _cut(view) if node not in self.places else None
        is_whole = math.prod(view.shape) == math.prod(node.shape)
        if cuts is None or not (
            is_whole or math.prod(view.shape) >= _LARGE_PIECE * (len(cuts) - 1)
        ):
            return [self._map([(view, target)])]
        return [
            part
            for piece, index in cuts
            for part in self._pieces(_without_copies(piece), target.at(index, len(index)))
        ]

    def _reduce(self, node: Reduction, target: Memory) -> None:
        """A reduction that is split among blocks leaves partial results, which are reduced next."""
        index = expressions.whole_index(node.shape)
        body = _Body(self, Loop(node.operand.shape, Reducer(node.code, node.identity)))
        body.store(node.operand, target.at(index, len(index)))
        loop, division = body.loop, geometry.divide(body.loop)
        if division.n_splits() == 1:
            self.launches += source.launches([source.Part(loop, division)])
            return
        shape = (division.n_splits(), *node.shape)
        partials = self._scratch(shape, node.dtype.itemsize)
        first = partials._replace(strides=partials.strides[1:])
        loop.stores[0] = Access(node.dtype, first.at(index, len(index)))
        self.launches += source.launches([source.Part(loop, division, partials.strides[0])])
        terms = expressions.whole(Input(shape, node.dtype, partials))
        rest = Reduction((1, *node.shape), node.dtype, node.code, node.identity, terms)
        self._reduce(rest, target._replace(strides=(0, *target.strides)))

    def _write_node(self, node: Node, target: Memory) -> None:
        """The target is in C order."""
        if isinstance(node, Reduction):
            self._reduce(node, target)
        else:
            parts = self._pieces(expressions.whole(node), target)
            self.launches += source.launches(parts)
        self.places[node] = target

    def write(self, results: Sequence[tuple[View, int, int]]) -> None:
        """Writes each view in C order, to a buffer and an offset in it."""
        by_shape: dict[Shape, list[tuple[View, Memory]]] = {}
        parts: list[source.Part] = []
        for result, buffer, offset in results:
            view = _without_copies(result)
            node, item_size = view.node, view.node.dtype.itemsize
            has_own_kernel = isinstance(node, Reduction | Concatenation)
            if has_own_kernel and node not in self.places and _is_all_of_node(view):
                strides = expressions.c_strides(node.shape, item_size)
                self._write_node(node, Memory(buffer, offset, strides))
            else:
                view = view.squeeze()
                target = Memory(buffer, offset, expressions.c_strides(view.shape, item_size))
                if isinstance(node, Map | Scalar) and len(results) <= _MAX_STORES:
                    by_shape.setdefault(view.shape, []).append((view, target))
                else:
                    parts += self._pieces(view, target)
        parts += [self._map(stores) for stores in by_shape.values()]
        self.launches += source.launches(parts)
