"""The arguments of a task of Python, as bytes.

| Task | Arguments |
| a program | a header, the program's pickle, the pickle of the parameters, the key |
| a call that shares nothing | the pickle of (function, args, kwargs) |

The header has a tag, a number and the digest by which workers keep the program. With INLINE the
number is the size of the program's pickle. With STORED the program is the input of that number.

The parameters are a tuple, and an empty one is left out. Large parameters are the last input, and
IN_LAST_INPUT stands for them. A large call is the last input too, and its task has no arguments.

The key is optional. It is a pickle, that pickle's size and the letter K, in which no pickle ends.
extension/worker/running/arguments.c reads the same.
"""

import pickle
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

from cudacluster._serialization import pickling
from cudacluster._serialization.programs import Program, Step

INLINE, STORED = b"P", b"S"
IN_LAST_INPUT = b"@"
DIGEST_SIZE = 16
_HEADER = struct.Struct(f"<c3xI{DIGEST_SIZE}s")
_KEY_END = struct.Struct("<Ic")


class Parts(NamedTuple):
    digest: bytes
    program: bytes | int  # This is a pickle, or the index of an input.
    parameters: bytes
    key: bytes


def prefix_of(digest: bytes, program: bytes | int) -> bytes:
    """Returns all that comes before the parameters."""
    if isinstance(program, int):
        return _HEADER.pack(STORED, program, digest)
    return _HEADER.pack(INLINE, len(program), digest) + program


def suffix_of(key: Any) -> bytes:
    """Returns what comes after the parameters of a task that has a key."""
    pickled = pickle.dumps(key, 5)
    return pickled + _KEY_END.pack(len(pickled), b"K")


def split(arguments: bytes) -> Parts | None:
    """Returns None for a call that shares nothing."""
    if not arguments.startswith((INLINE, STORED)):
        return None
    tag, number, digest = _HEADER.unpack_from(arguments)
    rest = arguments[_HEADER.size :]
    program, rest = (number, rest) if tag == STORED else (rest[:number], rest[number:])
    if not rest.endswith(b"K"):
        return Parts(digest, program, rest, b"")
    end = len(rest) - _KEY_END.size
    start = end - _KEY_END.unpack_from(rest, end)[0]
    return Parts(digest, program, rest[:start], rest[start:end])


def load_program(parts: Parts, read_stored: Callable[[int], Any]) -> Program:
    source = parts.program
    fields = read_stored(source) if isinstance(source, int) else pickling.loads(source)
    return program_of(fields)


def program_of(fields: tuple[Any, ...]) -> Program:
    constants, n_inputs, n_parameters, steps, *rest = fields
    return Program(constants, n_inputs, n_parameters, tuple(map(Step._make, steps)), *rest)


def fields_of(program: Program) -> tuple[Any, ...]:
    """Returns what is pickled for a program. Plain tuples make a shorter and quicker pickle."""
    return tuple(program._replace(steps=tuple(map(tuple, program.steps))))  # type: ignore[arg-type]


def load_parameters(parts: Parts, read_stored: Callable[[int], Any]) -> tuple[Any, ...]:
    if not parts.parameters:
        return ()
    is_stored = parts.parameters == IN_LAST_INPUT
    return tuple(read_stored(-1) if is_stored else pickling.loads(parts.parameters))
