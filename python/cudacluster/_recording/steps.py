"""What a recorder notes: calls, and the placeholders that stand for values in them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

from cudacluster._client.future import Future
from cudacluster._serialization.arrays import Layout


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Placeholder:
    """Stands for an input or an argument of each launch, or for the result of a step."""

    name: str
    is_argument: bool = False
    layout: Layout | None = None  # This describes an array that a native function makes.

    def __repr__(self) -> str:
        return f"<Placeholder: {self.name}>"

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError(
            f"{self.name} has no value while the graph is recorded: give it to a step, and use it "
            "there"
        )

    # Python's defaults for these would give one answer, which every launch would then follow.
    __bool__ = __format__ = _refuse

    def __eq__(self, other: object) -> bool:
        return self is other if isinstance(other, Placeholder | Future) else self._refuse()

    __hash__ = object.__hash__

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"{self.name} lies inside another object or a function, or was given to a client, and "
            "not to its recorder: a placeholder can only be an argument of a step, or an item of a "
            "list, tuple or dict that is one"
        )


class Container(NamedTuple):
    """A list, tuple or dict that a worker builds, since it has a placeholder or a future."""

    kind: type
    items: tuple[Any, ...]  # Those of a dict are its pairs.


def operand_of(value: Any, outer: frozenset[int] = frozenset()) -> Any:
    """Returns the value itself, unless it is a Container. `outer` has the ids of those around it."""
    kind = type(value)
    if kind not in (list, tuple, dict) or id(value) in outer:
        return value
    outer |= {id(value)}
    items = tuple(operand_of(each, outer) for each in (value.items() if kind is dict else value))
    is_built = any(type(each) in (Placeholder, Future, Container) for each in items)
    return Container(kind, items) if is_built else value


def leaves_of(operands: tuple[Any, ...]) -> Iterator[Any]:
    for each in operands:
        if type(each) is Container:
            yield from leaves_of(each.items)
        else:
            yield each


class Native(NamedTuple):
    """The call of a plugin's function or of a kernel, as the keywords of `submit_native`."""

    name: str
    keywords: dict[str, Any]


@dataclass(frozen=True, eq=False)
class RecordedStep:
    function: Any
    operands: tuple[Any, ...]
    names: tuple[str, ...]  # So many of the last operands are passed by these keywords.
    options: dict[str, Any]  # These are keywords of submission.describe_task().
    is_captured: bool
    result: Placeholder

    def placeholders(self) -> list[Placeholder]:
        return [each for each in leaves_of(self.operands) if type(each) is Placeholder]
