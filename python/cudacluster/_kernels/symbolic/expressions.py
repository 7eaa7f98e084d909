"""Array expressions: nodes that give values, and views that rearrange a node's elements.

A node that is computed has no memory until fusion gives it some, and then lies in C order.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

Shape = tuple[int, ...]

# A coordinate (axis, start, step) is start + step * i, where i counts along that axis of the view.
# A constant coordinate has the axis FIXED and the step 0.
Coordinate = tuple[int, int, int]
Index = tuple[Coordinate, ...]
FIXED = -1


class UnsupportedError(Exception):
    """The steps have to run as they are."""


class Memory(NamedTuple):
    """Where elements lie in one of a plan's buffers. The offset and the strides are in bytes."""

    buffer: int
    offset: int
    strides: Shape

    def at(self, index: Index, ndim: int) -> "Memory":
        offset, strides = self.offset, [0] * ndim
        for stride, (axis, start, step) in zip(self.strides, index):
            offset += start * stride
            if axis != FIXED:
                strides[axis] += step * stride
        return Memory(self.buffer, offset, tuple(strides))


class Cost(IntEnum):
    """How many instructions an element-wise operation takes."""

    FEW = 0
    SOME = 1
    MANY = 2


@dataclass(eq=False, slots=True)
class Node:
    shape: Shape
    dtype: Any


@dataclass(eq=False, slots=True)
class Input(Node):
    memory: Memory


@dataclass(eq=False, slots=True)
class Scalar(Node):
    data: bytes


@dataclass(eq=False, slots=True)
class Map(Node):
    code: str  # This C++ expression has the operands as {0}, {1} and so on.
    operands: tuple["View", ...]  # Each has the node's shape.
    cost: Cost
    is_costly: bool  # The node or one that it reads costs more than a few instructions.
    reads_concatenation: bool


@dataclass(eq=False, slots=True)
class Reduction(Node):
    """It has the axes of its operand, and those that it reduces have the length 1."""

    code: str  # This C++ expression combines {0} and {1}.
    identity: bytes
    operand: "View"


@dataclass(eq=False, slots=True)
class Concatenation(Node):
    axis: int
    pieces: tuple["View", ...]


def c_strides(shape: Shape, item_size: int) -> Shape:
    return tuple(item_size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def order_of(shape: Shape, strides: Shape, item_size: int) -> str | None:
    """Returns "C" or "F" for elements that lie without gaps in that order."""
    for order, step in (("C", -1), ("F", 1)):
        expected = item_size
        for length, stride in zip(shape[::step], strides[::step]):
            if length != 1 and stride != expected:
                break
            expected *= length
        else:
            return order
    return None


def along(axis: int, length: int, start: int = 0, step: int = 1) -> Coordinate:
    return (FIXED, start, 0) if length == 1 else (axis, start, step)


def whole_index(shape: Shape) -> Index:
    return tuple([along(axis, length) for axis, length in enumerate(shape)])


def compose(inner: Index, outer: Index) -> Index:
    """`outer` has a coordinate for each axis that `inner` counts along."""
    result = []
    for axis, start, step in inner:
        new_axis, outer_start, outer_step = (FIXED, 0, 0) if axis == FIXED else outer[axis]
        result.append((new_axis, start + step * outer_start, step * outer_step))
    return tuple(result)


class View(NamedTuple):
    node: Node
    shape: Shape
    coordinates: Index  # There is one for each axis of the node.

    def select(self, shape: Shape, index: Index) -> "View":
        return View(self.node, shape, compose(self.coordinates, index))

    def transpose(self, axes: Sequence[int]) -> "View":
        index = tuple(along(axes.index(axis), length) for axis, length in enumerate(self.shape))
        return self.select(tuple(self.shape[axis] for axis in axes), index)

    def broadcast(self, shape: Shape) -> "View":
        if shape == self.shape:
            return self
        added = len(shape) - len(self.shape)
        if added < 0 or any(old not in (1, new) for old, new in zip(self.shape, shape[added:])):
            raise UnsupportedError("the shapes do not broadcast")
        return self.select(shape, tuple(along(added + i, n) for i, n in enumerate(self.shape)))

    def squeeze(self) -> "View":
        kept = [axis for axis, length in enumerate(self.shape) if length != 1]
        index = tuple(along(sum(k < i for k in kept), n) for i, n in enumerate(self.shape))
        return self.select(tuple(self.shape[axis] for axis in kept), index)

    def memory(self) -> Memory:
        """For a computed node, this is relative to the memory that the node would have."""
        node = self.node
        if isinstance(node, Input):
            return node.memory.at(self.coordinates, len(self.shape))
        dense = Memory(0, 0, c_strides(node.shape, node.dtype.itemsize))
        return dense.at(self.coordinates, len(self.shape))

    def order(self) -> str | None:
        return order_of(self.shape, self.memory().strides, self.node.dtype.itemsize)

    def reads_concatenation(self) -> bool:
        node = self.node
        return node.reads_concatenation if isinstance(node, Map) else type(node) is Concatenation


def whole(node: Node) -> View:
    return View(node, node.shape, whole_index(node.shape))


def apply(code: str, dtype: Any, operands: Sequence[View], cost: Cost = Cost.FEW) -> View:
    """The operands have one shape."""
    reads_concatenation = any(each.reads_concatenation() for each in operands)
    is_costly = cost > Cost.FEW or any(
        isinstance(v.node, Map) and v.node.is_costly for v in operands
    )
    return whole(
        Map(operands[0].shape, dtype, code, tuple(operands), cost, is_costly, reads_concatenation)
    )


def copy(view: View) -> View:
    return apply("{0}", view.node.dtype, [view])
