"""Compiles CUDA C++ with NVRTC. Any thread may call it, and does not hold the GIL meanwhile."""

import ctypes
import importlib
import os
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p


class CompileError(Exception):
    pass


def _find_library() -> str:
    """CuPy finds NVRTC by cuda.pathfinder, so that gives the same one."""
    if chosen := os.environ.get("CUDACLUSTER_NVRTC_LIBRARY"):
        return chosen
    pathfinder = importlib.import_module("cuda.pathfinder")
    return str(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path)


class Nvrtc:
    def __init__(self) -> None:
        self._library = ctypes.CDLL(_find_library())
        major, minor = c_int(), c_int()
        self._call("nvrtcVersion", byref(major), byref(minor))
        self.version = major.value, minor.value

    def _call(self, name: str, *arguments: object) -> None:
        if (result := self._library[name](*arguments)) != 0:
            raise CompileError(f"{name} failed with error {result}")

    def _fetch(self, what: str, program: c_void_p) -> bytes:
        size = c_size_t()
        self._call(f"nvrtcGet{what}Size", program, byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        self._call(f"nvrtcGet{what}", program, buffer)
        return buffer.raw

    def compile(self, source: str, options: Sequence[str]) -> bytes:
        """Returns machine code for the architecture that the options name."""
        program = c_void_p()
        self._call(
            "nvrtcCreateProgram", byref(program), source.encode(), b"fused.cu", 0, None, None
        )
        try:
            array = (c_char_p * len(options))(*map(str.encode, options))
            if self._library.nvrtcCompileProgram(program, len(options), array) != 0:
                log = self._fetch("ProgramLog", program)
                raise CompileError(log.rstrip(b"\0").decode(errors="replace"))
            return self._fetch("CUBIN", program)
        finally:
            self._library.nvrtcDestroyProgram(byref(program))
