"""The hook that sets a library up when a worker imports it."""

import importlib
import sys
from importlib.machinery import ModuleSpec

from cudacluster._worker.imports import after_import


class Delegating:
    """Like the importer with which RAPIDS patches Dask, it loads a module by importing it again."""

    is_loading = False

    def find_spec(self, name, path, target=None):
        return ModuleSpec(name, self) if name == "delegated" and not self.is_loading else None

    def create_module(self, spec):
        self.is_loading = True
        return importlib.import_module(spec.name)

    def exec_module(self, module):
        pass


def test_a_library_is_set_up_once_though_an_importer_loads_it_twice(tmp_path, monkeypatch):
    (tmp_path / "delegated.py").write_text("value = 7\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", [Delegating(), *sys.meta_path])
    seen = []
    after_import("delegated", lambda module: seen.append(module.value))
    importlib.import_module("delegated")
    del sys.modules["delegated"]
    assert seen == [7]
