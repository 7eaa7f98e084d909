"""Looks through a value to estimate its size, and to learn what kinds of parts it has.

Of a long container the walk sees a sample, which stands for the rest, and the items of types that the
sample lacks.
"""

import enum
import gc
import sys
import types
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import Any

from cudacluster._binding import capi
from cudacluster._serialization import arrays, device_objects, splitting
from cudacluster._worker.live import data_frames, kinds
from cudacluster._worker.live.frozen import Mapping
from cudacluster._worker.memory.native import allocator

_CONTAINERS = frozenset((list, tuple, dict, set, frozenset))

# A container is sampled if it is longer than this. Past the budget of objects, every one is.
_LONGEST_SEEN_WHOLE = 256
_SAMPLE = 64
_BUDGET = 4096
_SAMPLE_PAST_BUDGET = 2

_NOT_PARTS = (type, types.ModuleType, types.CodeType, types.FrameType, types.BuiltinFunctionType)


@lru_cache(1024)
def _tells_its_size(kind: Any) -> bool:
    """pandas tells too, but reads every text to do so."""
    return isinstance(kind.__sizeof__, types.FunctionType) and kinds.package_of(kind) != "pandas"


class Survey:
    """What the only item of `box` holds."""

    def __init__(self, box: list[Any]) -> None:
        self.kind = type(box[0])
        self.host_size = 0.0
        self.device_size = 0.0  # This is memory of another allocator than the worker's pool.
        self.borrowed_size = 0.0
        self.has_tensors = False  # PyTorch's tensors share memory in ways that Python cannot see.
        self.is_plain = True  # The value has only builtin containers, numbers, texts and arrays.
        self.is_measured = True  # No part has a size that cannot be known.
        self.is_writable = True
        self.may_have_cycle = False
        self.mappings: list[Mapping] = []
        self._shown = 0.0  # The host arrays show this many of the bytes that they keep alive.
        self._kept = 0.0
        self._objects: dict[int, Any] = {}
        self._mutable: set[int] = set()
        self._blocks: set[int] = set()
        self._stack: list[tuple[Iterable[Any], float]] = [(box, 1.0)]
        self._walk()
        self._objects.clear()

    @property
    def has_device_memory(self) -> bool:
        return self.device_size + self.borrowed_size != 0

    @property
    def is_wasteful(self) -> bool:
        """Whether its arrays are small parts of larger ones, which they keep alive."""
        return self._kept > 2 * self._shown + 65536

    def _walk(self) -> None:
        stack = self._stack
        while stack:
            parts, weight = stack.pop()
            for part in parts:
                if type(part) in kinds.ATOMS:
                    self._add_atom(part, weight)
                elif id(part) in self._objects:
                    self.may_have_cycle |= id(part) in self._mutable and gc.is_tracked(part)
                elif not issubclass(type(part), _NOT_PARTS):
                    self._objects[id(part)] = part
                    try:
                        stack.append(self._visit(part, weight))
                    except Exception:  # noqa: BLE001
                        # Looking at an object may run its class's code, which must not fail the task.
                        self.is_plain = self.is_measured = False
                else:
                    self.is_plain = False

    def _add_atom(self, atom: Any, weight: float) -> None:
        size = sys.getsizeof(atom)
        if size < 4096 or id(atom) not in self._blocks:
            self.host_size += size * weight
            self._blocks.update([id(atom)] if size >= 4096 else [])

    def _sample(self, items: Any, length: int) -> tuple[list[Any], float]:
        has_budget = len(self._objects) < _BUDGET
        if length <= (_LONGEST_SEEN_WHOLE if has_budget else 4 * _SAMPLE_PAST_BUDGET):
            return list(items), 1.0
        step = length // (_SAMPLE if has_budget else _SAMPLE_PAST_BUDGET) | 1
        is_indexed = hasattr(items, "__getitem__")
        sample = list(items[::step] if is_indexed else islice(items, 0, None, step))
        return sample, length / len(sample)

    def _add_rare_items(self, items: Iterable[Any], sample: list[Any], weight: float) -> None:
        """One array among many numbers may be most of a container's size."""
        if len(self._objects) < _BUDGET and (
            rare_kinds := set(map(type, items)).difference(kinds.ATOMS, map(type, sample))
        ):
            rare = [item for item in items if type(item) in rare_kinds]
            parts, share = self._sample(rare, len(rare))
            self._stack.append((parts, weight * share))

    def _visit(self, value: Any, weight: float) -> tuple[Iterable[Any], float]:
        """Counts the object itself. Returns its parts, and how many objects each stands for."""
        kind: Any = type(value)
        if kind in _CONTAINERS:
            return self._visit_container(value, weight)
        package = kinds.package_of(kind)
        if package == "numpy" or hasattr(kind, "__array_finalize__"):
            if issubclass(kind, sys.modules["numpy"].ndarray):
                return self._visit_numpy_array(value, weight)
            if isinstance(value, sys.modules["numpy"].generic) and value.base is None:
                self.host_size += sys.getsizeof(value) * weight
                return (), 0
        if arrays.is_array(value) and package == "cupy":
            return self._visit_cupy_array(value, weight)
        if package == "torch" and hasattr(kind, "untyped_storage"):
            return self._visit_tensor(value, weight)
        if device_objects.reducer_of(kind) is not None:  # Packing it keeps it on the device.
            self.is_plain = self.is_measured = False
            return (), 0
        self.is_plain &= kind is bytearray or package == "collections"
        return self._visit_object(value, package, weight), weight

    def _visit_container(self, value: Any, weight: float) -> tuple[Iterable[Any], float]:
        self.host_size += sys.getsizeof(value) * weight
        parts, share = self._sample(value.keys() if type(value) is dict else value, len(value))
        if type(value) is dict:
            parts += self._sample(value.values(), len(value))[0]
        if share > 1:
            self._add_rare_items(value.values() if type(value) is dict else value, parts, weight)
        if type(value) not in (tuple, frozenset) or not kinds.ATOMS.issuperset(map(type, parts)):
            self._mutable.add(id(value))
        return parts, weight * share

    def _visit_object(self, value: Any, package: str, weight: float) -> Iterable[Any]:
        kind: Any = type(value)
        if package in ("cudacluster", kinds.PACKAGE_OF_HANDLES) or isinstance(value, enum.Enum):
            return ()
        if package == "pandas" and (columns := data_frames.columns_of(value)) is not None:
            self._mutable.add(id(value))
            self.host_size += (1024 + data_frames.size_of_index(value.index)) * weight
            return columns
        if package == "pandas" and hasattr(kind, "memory_usage") and hasattr(kind, "get_indexer"):
            self.host_size += data_frames.size_of_index(value) * weight
            return ()
        if package == "pandas" and kind.__name__ == "CategoricalDtype":
            return [value.categories]
        if package == "pyarrow" and hasattr(kind, "get_total_buffer_size"):
            self.host_size += value.get_total_buffer_size() * weight
            return ()
        if kind is types.FunctionType:
            return self._visit_function(value)
        if _tells_its_size(kind):
            self._mutable.add(id(value))
            self.host_size += sys.getsizeof(value) * weight
            return ()
        self.is_measured &= kind is not memoryview and not kinds.is_opaque(kind)
        is_native = package in kinds.KNOWN_PACKAGES and package != "pandas"
        self.host_size += (sys.getsizeof(value) if is_native else kind.__basicsize__) * weight
        if splitting.may_be_duplicated(value) and package in kinds.KNOWN_PACKAGES:
            return ()
        if package != "pandas" or hasattr(kind, "__setitem__"):
            self._mutable.add(id(value))
        parts = [part for part in gc.get_referents(value) if part is not kind]
        return parts if len(parts) <= _LONGEST_SEEN_WHOLE else [parts]

    def _visit_function(self, function: Any) -> Iterable[Any]:
        """A function that can be imported is no part of the value, and nor are a module's globals."""
        if kinds.is_importable(function):
            return ()
        self._mutable.add(id(function))
        is_of_module = kinds.has_module_globals(function)
        names = () if is_of_module else (n for n in function.__globals__ if not n.startswith("__"))
        cells = (gc.get_referents(cell) for cell in function.__closure__ or ())
        enclosed = (part for parts in cells for part in parts)
        return [*enclosed, *(function.__defaults__ or ()), *map(function.__globals__.get, names)]

    def _visit_numpy_array(self, array: Any, weight: float) -> tuple[Iterable[Any], float]:
        self._mutable.add(id(array))
        self.is_writable &= array.flags.writeable
        self.is_plain &= arrays.is_array(array)
        self.host_size += 128 * weight
        if not arrays.is_array(array):
            self._stack.append((list(getattr(array, "__dict__", {}).values()), weight))
        base = array.base
        if id(array) not in self._blocks:
            self._shown += array.nbytes * weight
        if isinstance(base, sys.modules["numpy"].ndarray):
            self._blocks.add(id(base))
            return [base], weight
        if base is not None:
            return self._visit_foreign_base(base.obj if type(base) is memoryview else base, weight)
        self._keep(array.nbytes * weight)
        if array.dtype.kind != "O":
            self.is_measured &= not array.dtype.hasobject
            return (), 0
        parts, share = self._sample(array.flat, array.size)
        return parts, weight * share

    def _keep(self, size: float) -> None:
        self.host_size += size
        self._kept += size

    def _visit_foreign_base(self, base: Any, weight: float) -> tuple[Iterable[Any], float]:
        """Of a base that is not a plain buffer or a reader's copy, the size cannot be known."""
        kept = getattr(base, "kept", None) if type(base) is capi.Region else None
        if type(base) in (bytes, bytearray):
            self._kept += len(base) * weight * (id(base) not in self._objects)
            return [base], weight
        if type(kept) is not Mapping:
            self.is_measured = False
        elif id(kept) not in self._blocks:
            self._blocks.add(id(kept))
            self.mappings.append(kept)
            self._keep(kept.size * weight)
        return (), 0

    def _visit_cupy_array(self, array: Any, weight: float) -> tuple[Iterable[Any], float]:
        self._mutable.add(id(array))
        memory = array.data.mem
        if memory.ptr not in self._blocks:
            self._blocks.add(memory.ptr)
            if type(memory).__name__ == "UnownedMemory":
                self.borrowed_size += memory.size * weight
            else:
                self.device_size += memory.size * weight
        return [array.base], weight

    def _visit_tensor(self, tensor: Any, weight: float) -> tuple[Iterable[Any], float]:
        self.has_tensors = True
        if tensor.layout != sys.modules["torch"].strided:
            self.is_measured = False
            return (), 0
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in self._blocks:
            self._blocks.add(storage.data_ptr())
            if not tensor.is_cuda:
                self.host_size += storage.nbytes() * weight
            elif storage.resizable() and not allocator().owns(storage.data_ptr()):
                self.device_size += storage.nbytes() * weight
            else:
                self.borrowed_size += storage.nbytes() * weight
        return [tensor.grad] if tensor.is_leaf else [], weight
