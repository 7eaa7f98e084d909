"""Unpickling on one thread while another imports the package that the pickle names."""

import importlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cudacluster._serialization import pickling
from cudacluster._worker import constants
from support import wait_until


def pickle_of_global(module, name):
    texts = (b"\x8c%c%b" % (len(text), text.encode()) for text in (module, name))
    return b"\x80\x05" + b"".join(texts) + b"\x93."


def load_module(name):
    """This is the pickle that cloudpickle makes of a module."""
    function = pickle_of_global("cloudpickle.cloudpickle", "subimport")[:-1]
    return pickling.loads(function + b"\x8c%c%b\x85R." % (len(name), name.encode()))


LOCKING = (
    "_find_and_load",
    "_lock_unlock_module",
)  # Their argument is the module that they wait for.
LOADERS = {
    "value": lambda module: pickling.loads(pickle_of_global(module, "is_ready")),
    "program": lambda module: constants.Loader(pickle_of_global(module, "is_ready")).load(),
    "module": lambda module: load_module(module).is_ready,
}


@pytest.mark.parametrize("kind", LOADERS)
@pytest.mark.parametrize("submodule", ["early", "late"])
def test_a_submodule_is_used_only_once_its_package_is_whole(
    tmp_path, monkeypatch, gate, kind, submodule
):
    name = f"outer_{kind}_{submodule}.package"
    package = tmp_path.joinpath(*name.split("."))
    package.mkdir(parents=True)
    (package.parent / "__init__.py").touch()
    (package / "__init__.py").write_text(
        f"import support\nfrom . import early\nsupport.pass_gate({gate.path!r})\n"
        "from .late import is_ready\nready = True\n"
    )
    for each in "early", "late":
        source = "import sys\ndef is_ready(): return hasattr(sys.modules[__package__], 'ready')\n"
        (package / f"{each}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    threads = []

    def use():
        threads.append(threading.get_ident())
        return LOADERS[kind](f"{name}.{submodule}")()

    def is_waiting():
        frame = sys._current_frames().get(threads[0]) if threads else None
        while frame is not None and frame.f_code.co_name not in LOCKING:
            frame = frame.f_back
        return frame is not None and frame.f_locals["name"] == name

    with ThreadPoolExecutor(2) as pool:
        imported = pool.submit(importlib.import_module, name)
        gate.await_arrival()
        used = pool.submit(use)
        try:
            wait_until(lambda: used.done() or is_waiting())
        finally:
            gate.open()
        assert used.result() and imported.result().ready
