"""The disk cache, the wait for kernels, and NVRTC."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import kernel_cases as cases
from cudacluster._kernels import lowering
from cudacluster._kernels.compiler import loading, nvrtc, targets
from cudacluster._kernels.compiler.disk_cache import DiskCache
from host_kernels import HostTarget
from support import wait_until


def test_the_cache_is_private_and_misses_on_a_damaged_file(tmp_path):
    folder = tmp_path / "a" / "kernels"
    DiskCache(folder).write(b"key", b"code")
    (path,) = folder.iterdir()
    assert (folder.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (0o700, 0o600)
    assert (DiskCache(folder).read(b"key"), DiskCache(folder).read(b"other")) == (b"code", None)
    path.write_bytes(path.read_bytes()[:-1])
    assert DiskCache(folder).read(b"key") is None


def test_a_folder_that_others_may_write_to_is_not_used(tmp_path):
    cache = DiskCache(tmp_path)
    cache.write(b"key", b"code")
    tmp_path.chmod(0o777)
    cache.write(b"more", b"code")
    assert cache.read(b"key") is None and len(list(tmp_path.iterdir())) == 1


def test_a_cache_that_cannot_be_made_only_misses(tmp_path):
    (tmp_path / "file").touch()
    cache = DiskCache(tmp_path / "file" / "kernels")
    cache.write(b"key", b"code")
    assert cache.read(b"key") is None


def test_caches_that_share_a_folder_keep_it_small_and_read_only_whole_files(tmp_path):
    def churn(start):
        cache = DiskCache(tmp_path, max_size=16_000)
        for number in range(start, start + 60):
            cache.write(b"%d" % number, bytes([number]) * 1000)
            assert cache.read(b"%d" % (number // 2)) in (None, bytes([number // 2]) * 1000)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(churn, [0, 10, 20]))
    assert 0 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= 16_000 + 3 * 1032


def test_tasks_stop_waiting_for_kernels_and_wait_again_after_a_quiet_time(monkeypatch):
    now, limits, wait = [0.0], [], loading.futures.wait

    def slow_wait(compilations, limit):
        limits.append(limit)
        now[0] += 2
        return wait(compilations)

    monkeypatch.setattr(loading.futures, "wait", slow_wait)
    target = SimpleNamespace(compile=str.encode, load=len)
    loader = loading.Loader(target, patience=3, clock=lambda: now[0])
    assert [loader.find([source]) for source in ("a", "bb", "ccc")] == [[1], [2], [3]]
    now[0] += 60
    assert loader.find(["a", "dddd"]) == [1, 4]
    assert limits == [3, 1, 0, 3]


def test_steps_run_as_they_are_while_their_kernels_compile():
    target, go = HostTarget(), threading.Event()
    target.compile = lambda source: go.wait() and source.encode()
    total = cases.fused(loading.Loader(target, patience=0), cases.program_of(1, (np.sum, [0])))
    before = cases.count_launches()
    assert total(np.arange(5)) == [10] and cases.count_launches() == before
    go.set()
    wait_until(lambda: total(np.arange(5)) == [10] and cases.count_launches() > before)


def test_a_compiler_that_fails_is_reported_once_and_the_steps_run(caplog):
    def fail(source):
        raise OSError("no compiler here")

    target = HostTarget()
    target.compile = fail
    total = cases.fused(loading.Loader(target), cases.program_of(1, (np.sum, [0])))
    assert [total(np.arange(5)), total(np.arange(5.0))] == [[10], [10]]
    assert [each.getMessage() for each in caplog.records] == [
        "array operations will run without fusion: no compiler here"
    ]


def test_the_mode_of_fusion_is_checked(monkeypatch):
    monkeypatch.setenv("CUDACLUSTER_FUSION", "off")
    assert lowering.for_cuda_worker() is None
    monkeypatch.setenv("CUDACLUSTER_FUSION", "no")
    with pytest.raises(ValueError, match="'no', and not auto, wait or off"):
        lowering.for_cuda_worker()


def test_nvrtc_compiles_each_kind_of_kernel(monkeypatch):
    toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
    libraries = sorted(toolkit.glob("lib*/libnvrtc.so.*"))
    if not libraries:
        pytest.skip("there is no NVRTC")
    monkeypatch.setenv("CUDACLUSTER_NVRTC_LIBRARY", str(libraries[0]))
    target, square = HostTarget(), np.ones((40, 40), "f4")
    calls = (np.signbit, [0]), (np.sum, [2]), (np.concatenate, [1])
    with target.rehearsal():
        program = cases.program_of(2, *calls, n_outputs=3)
        cases.fused(loading.Loader(target, None), program)(square, [square.astype("c16")] * 2)
    compiler, options = nvrtc.Nvrtc(), targets.options_for("80")
    images = [compiler.compile(source, options) for source in target.sources]
    assert [image[:4] for image in images] == [b"\x7fELF"] * 3
    with pytest.raises(nvrtc.CompileError, match="nonsense"):
        compiler.compile("nonsense", options)
