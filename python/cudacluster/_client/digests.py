"""Digests of calls, which are the keys that the cluster sees.

A key that a user or Dask has chosen says too little, since one name may be given to other functions
or data. So a digest covers the name and the whole call, with each future as its object's handle.
Equal calls may have different digests, as when their pickles differ. Then both run.
"""

import hashlib
import marshal
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from types import BuiltinFunctionType, FunctionType
from typing import Any, TypeVar

import cloudpickle

from cudacluster._binding import capi
from cudacluster._binding.compiled_client import identify_call
from cudacluster._client import foreign, handles, literals, submission
from cudacluster._client.future import Future
from cudacluster._serialization import arrays, broadcasts, codec, pickling

T = TypeVar("T")

SIZE = 16
_NUMBERS = frozenset((int, float, bool, complex, type(None)))
_NUMPY_NUMBER = re.compile(r"(u?int|float|complex)\d+")
_LONGEST_WALKED = 64
_FINAL = ("pickle", "array")  # These forms are costly, and depend on no future.
_MAX_FUNCTION_FORMS = 1024
_LONGEST_TEXT = 256
_SEARCHED_BYTES = 2**20


def digest_of(form: Any) -> bytes:
    """Version 2 of marshal writes equal values alike, whichever objects they are."""
    return hashlib.blake2b(marshal.dumps(form, 2), digest_size=SIZE).digest()


def unique() -> bytes:
    return os.urandom(SIZE)


def workers_of(task: capi.Task) -> list[int]:
    """A call on other workers is another call, since it may ask about its worker."""
    return sorted(task.workers[: task.n_workers]) if task.n_workers else []


def _matches(pattern: re.Pattern[bytes] | None, data: bytes | memoryview) -> bool:
    return pattern is not None and pattern.search(data, 0, _SEARCHED_BYTES) is not None


def _form_of_literal(volatile: re.Pattern[bytes] | None, packed: codec.Packed, own: bytes) -> bytes:
    is_framed = packed.metadata.startswith(codec.FRAMED)  # Its pickle follows its header.
    return unique() if is_framed and _matches(volatile, packed.parts[1][1].on_host()) else own


def composed_of(function: Any) -> tuple[Any, ...] | None:
    """Returns the functions of a composition by toolz or cytoolz, in the order of their calls."""
    kind = type(function)
    is_composed = kind.__name__ == "Compose" and kind.__module__.endswith("toolz.functoolz")
    return (function.first, *function.funcs) if is_composed else None


def is_importable(function: Any) -> bool:
    """Whether it is pickled as its name, whatever its code and its globals are."""
    kind = type(function)
    if kind not in (FunctionType, BuiltinFunctionType, type) and kind.__module__ != "numpy":
        return False
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", None)
    if module is None or module == "__main__" or cloudpickle.list_registry_pickle_by_value():
        return False
    return getattr(sys.modules.get(module), "__dict__", {}).get(name) is function


@lru_cache(4096)
def _is_volatile(volatile: re.Pattern[bytes] | None, module: str, name: str) -> bool:
    return _matches(volatile, pickling.dump(vars(sys.modules[module])[name]).data)


def _form_of_array(array: Any) -> list[Any] | None:
    if (split := arrays.split(array)) is None:
        return None
    layout, frame = split
    return ["array", repr(layout), hashlib.sha256(frame.on_host()).digest()]


class Forms:
    """Reduces values to short *forms* of builtin values, which differ if the values do.

    Numbers, short texts and tuples stand for themselves. Any other form is a list, whose first item
    says what it is. A value whose pickle matches `volatile` gets a form that no other has.
    """

    def __init__(self, volatile: re.Pattern[bytes] | None = None) -> None:
        self._volatile = volatile
        self._nonce = unique()
        self._literals = literals.Literals(partial(_form_of_literal, volatile))
        self._by_id: dict[int, tuple[Any, Any]] = {}  # Each value is kept, so its id stays its own.
        self.futures: dict[Future, None] = {}

    def settle(self, work: Callable[[], T]) -> T:
        """Calls `work`, and again if it has met futures whose handles had yet to be fetched."""
        result = work()
        if all(future.handle is not None for future in self.futures):
            return result
        handles.export(self.futures)
        self._by_id = {id: kept for id, kept in self._by_id.items() if kept[1][0] in _FINAL}
        return work()

    def of(self, value: Any) -> Any:
        kind = type(value)
        if kind in _NUMBERS or ((kind is str or kind is bytes) and len(value) <= _LONGEST_TEXT):
            return value
        if kind is tuple and len(value) <= _LONGEST_WALKED:
            return tuple([each if type(each) is int else self.of(each) for each in value])
        if kind is slice:
            return ["slice", self.of((value.start, value.stop, value.step))]
        if (kept := self._by_id.get(id(value))) is None:
            self._by_id[id(value)] = value, ["cycle", self._nonce, id(value)]
            try:
                kept = self._by_id[id(value)] = value, self._of_object(value)
            except BaseException:
                del self._by_id[id(value)]
                raise
        return kept[1]

    def _without_pickle(self, value: Any) -> list[Any] | None:
        """Returns the form of a function, dtype or array of the kinds that fill Dask's graphs."""
        kind = type(value)
        if kind is partial and not vars(value):
            parts = self.of(value.func), self.of(value.args), self.of(value.keywords)
            return ["partial", digest_of(parts)]
        if callable(value):
            if (functions := composed_of(value)) is not None:
                return ["composition", digest_of(self.of(functions))]
            if is_importable(value):
                names = value.__module__, value.__qualname__
                return ["name", unique() if _is_volatile(self._volatile, *names) else names]
        elif kind.__module__ == "numpy.dtypes" and value.isbuiltin == 1:
            return ["dtype", value.char]
        elif kind.__module__ == "numpy" and _NUMPY_NUMBER.fullmatch(kind.__name__):
            return ["number", kind.__name__, value.tobytes()]
        elif arrays.is_array(value) and not broadcasts.is_broadcast(value):
            return _form_of_array(value)
        return None

    def _of_object(self, value: Any) -> list[Any]:
        kind = type(value)
        if isinstance(value, Future):
            self.futures[value] = None
            return ["future", value.handle, value.layout and repr(value.layout)]
        if foreign.is_future(value):
            return ["foreign", unique()]
        if kind in (list, dict, set, frozenset) and len(value) <= _LONGEST_WALKED:
            parts = [self.of(each) for each in (value.items() if kind is dict else value)]
            is_ordered = kind in (list, dict)
            return [
                kind.__name__,
                digest_of(parts if is_ordered else sorted(map(digest_of, parts))),
            ]
        if (form := self._without_pickle(value)) is not None:
            return form
        pickled, inputs = submission.dump(value, self._literals)
        whole = codec.pack_pickled(pickled) if not pickled.is_self_contained else None
        own = literals.digest_of(whole) if whole else hashlib.sha256(pickled.data).digest()
        parts = [each if type(each) is bytes else self.of(each) for each in inputs]
        tag = "with futures" if any(type(each) is list for each in parts) else "pickle"
        return [
            tag,
            unique() if _matches(self._volatile, pickled.data) else digest_of((own, parts)),
        ]


_function_forms: dict[bytes, tuple[Any, Any]] = {}  # Each fingerprint has its parts and its form.


def _form_of_function(forms: Forms, function: Any) -> Any:
    """A function that has the fingerprint of an earlier one need not be pickled."""
    has_fingerprints = not cloudpickle.list_registry_pickle_by_value()
    if not has_fingerprints or (found := identify_call(None, function, (), {})) is None:
        return forms.of(function)
    if (kept := _function_forms.get(found[0])) is None:
        if len(_function_forms) >= _MAX_FUNCTION_FORMS:
            _function_forms.clear()
        kept = _function_forms[found[0]] = found[1], forms.of(function)
    return kept[1]


def of_calls(
    function: Any, items: Sequence[tuple[Any, ...]], keywords: Mapping[str, Any]
) -> list[bytes]:
    """Returns the digest of the function's call with each tuple of arguments."""
    forms = Forms()

    def work() -> list[bytes]:
        shared = _form_of_function(forms, function), forms.of(keywords)
        return [digest_of((shared, forms.of(arguments))) for arguments in items]

    return forms.settle(work)


def _form_of_key(key: Any) -> Any:
    return key if type(key) is str and len(key) <= _LONGEST_TEXT else Forms().of(key)


def identify(task: capi.Task, key: Any, label: str, call: bytes) -> Any:
    """Gives the task its key in the cluster, and returns the one that its future shows."""
    call = digest_of((call, workers_of(task)))
    key = f"{label}-{call.hex()}" if key is None else key
    submission.set_key(task, digest_of((_form_of_key(key), call)))
    return key
