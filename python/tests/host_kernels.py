"""A target that runs the generated kernels on NumPy's arrays, so that they are tested with no GPU.

Starting a compiler costs more than compiling a kernel. So all kernels that have been loaded are
compiled together at the next launch, and a rehearsal loads them without launching any.
"""

import ctypes
import re
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from ctypes import POINTER, c_int, c_uint, c_void_p
from functools import partial
from pathlib import Path

import numpy as np

from cudacluster._kernels import lowering
from cudacluster._kernels.compiler import loading, targets
from cudacluster._worker import hooks

SHIM = Path(__file__).with_suffix(".h")
MATH = (
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh "
    "acosh atanh atan2 hypot pow floor ceil trunc rint fabs copysign fmax fmin"
)
Launcher = ctypes.CFUNCTYPE(c_int, c_void_p, *[c_uint] * 7, c_void_p, POINTER(c_void_p), c_void_p)


def _isolated(number, source):
    return "\n".join(
        [
            f"namespace kernel{number} {{",
            source.replace(targets.KERNEL_NAME, f"body{number}"),
            f'extern "C" void run{number}(void *parts, unsigned blocks, unsigned threads)',
            f"{{ run_grid(body{number}, parts, blocks, threads); }}",
            "}",
            *(f"#undef {name}" for name in re.findall(r"#define (\w+)", source)),
        ]
    )


def _build(sources):
    parts = [SHIM.read_text(), *(f"MATH({name})" for name in MATH.split())]
    parts += [_isolated(*each) for each in sources.items()]
    with tempfile.TemporaryDirectory() as folder:
        command = ["c++", "-std=c++17", "-w", "-shared", "-fPIC", "-pipe", "-ffp-contract=off"]
        command += ["-o", f"{folder}/kernels.so", "-x", "c++", "-"]
        subprocess.run(command, input="\n".join(parts), text=True, check=True)
        library = ctypes.CDLL(f"{folder}/kernels.so")
    return {number: library[f"run{number}"] for number in sources}


class HostTarget:
    name = "numpy"

    def __init__(self):
        self.sources = []
        self.is_rehearsing = False
        self._built = {}
        self._lock = threading.Lock()
        self._launcher = Launcher(self._launch)

    def _launch(self, kernel, blocks, _y, _z, threads, *rest):
        if self.is_rehearsing:
            return 0
        with self._lock:
            try:
                if kernel not in self._built:
                    numbered = enumerate(self.sources, 1)
                    self._built |= _build({n: each for n, each in numbered if n not in self._built})
            except subprocess.CalledProcessError:
                return 1
            self._built[kernel](c_void_p(rest[-2][0]), blocks, threads)
        return 0

    @contextmanager
    def rehearsal(self):
        self.is_rehearsing = True
        try:
            yield
        finally:
            self.is_rehearsing = False

    def library(self):
        return np

    def launcher(self):
        return ctypes.cast(self._launcher, c_void_p).value

    def compile(self, source):
        return source.encode()

    def load(self, image):
        self.sources.append(image.decode())
        return len(self.sources)

    def stream(self):
        return 0

    def address(self, array):
        return array.ctypes.data

    def view(self, array, offset, shape, strides):
        step = np.lib.stride_tricks.as_strided(array, (2,), (offset,))[1:]
        return np.lib.stride_tricks.as_strided(step, shape, strides)


TARGET = HostTarget()
LOADER = loading.Loader(TARGET, patience=None)


def install():
    """Makes this worker fuse the programs that it is sent from now on."""
    hooks.lower = partial(lowering.prepare, LOADER)


def set_rehearsing(is_rehearsing):
    TARGET.is_rehearsing = is_rehearsing
