"""Which steps are fused, and that the others behave as they did."""

import functools
import operator
import sys
import types
import weakref

import numpy as np
import pytest
from dask.array import core, reductions

import kernel_cases as cases
from cudacluster._kernels import plans, recognition, tracing
from cudacluster._serialization import pickling
from cudacluster._worker import constants
from host_kernels import LOADER, TARGET
from kernel_cases import assert_same, program_of

X = np.arange(12.0).reshape(3, 4)


def run(program, *inputs):
    """Checks the outputs against those of the steps, and returns the number of launches."""
    before = cases.count_launches()
    found = cases.fused(LOADER, program)(*inputs)
    for pair in zip(found, cases.unfused(program, *inputs), strict=True):
        assert_same(*pair)
    return cases.count_launches() - before


def test_functions_are_known_by_identity(monkeypatch):
    @functools.wraps(reductions.mean_chunk)
    def mean_chunk(*args, **kwargs):
        raise AssertionError

    known = [np.sum, np.add, abs, functools.partial(reductions.mean_chunk, sum=np.nansum)]
    assert None not in map(recognition.work_of, known)
    others = [sum, operator.iadd, np.frompyfunc(abs, 1, 1), mean_chunk]
    others.append(functools.partial(reductions.mean_chunk, sum=print))
    assert set(map(recognition.work_of, others)) == {None}
    monkeypatch.setattr(reductions, "mean_chunk", mean_chunk)
    assert recognition.work_of(mean_chunk) is None


def test_a_ufunc_of_cupy_is_still_known_and_shared_on_a_worker(monkeypatch):
    cupy = types.ModuleType("cupy")
    cupy.ufunc = type("ufunc", (), {"__module__": "cupy"})
    cupy.add = cupy.ufunc()
    cupy.add.__name__ = "cupy_add"
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    loader = constants.Loader(pickling.dump((cupy.add,)).data)
    assert (loaded := loader.load()) == (cupy.add,)
    assert constants.find_makers(loaded, loader) == {}
    assert recognition.for_symbols(loaded[0]) is np.add


def test_a_function_that_is_an_argument_never_sees_a_symbol():
    seen = []
    program = program_of(3, (core._pass_extra_kwargs, [0, 1, 2]))
    cases.fused(LOADER, program)(lambda block: seen.append(type(block)), (), X)
    assert seen == [np.ndarray]


def test_the_steps_around_an_unknown_or_unsupported_one_are_fused():
    for middle in (np.copy, np.spacing):
        calls = (np.add, [0, 0]), (np.add, [1, 0]), (middle, [2]), (np.add, [3, 3])
        assert run(program_of(1, *calls, (np.add, [4, 3])), X) == 2


@pytest.mark.parametrize(
    "operands",
    [
        (X[:0], 1),
        (X.astype("f2"), 1),
        (X.astype(">f8"), 1),
        (X.astype("c8"), 1),
        (X.astype("m8[s]"), 1),
        (np.ma.masked_less(X, 3), 1),
        (X, 1j),
        (X, [1, 2, 3, 4]),
        (3, 4),
    ],
)
def test_other_operands_are_left_to_the_library(operands):
    assert run(program_of(2, (operator.add, [0, 1]), (operator.add, [2, 1])), *operands) == 0


@pytest.mark.parametrize(
    ("operand", "error"), [(np.ones(5, "i1"), ValueError), (300, OverflowError), ("a", TypeError)]
)
def test_an_error_is_that_of_the_step(operand, error):
    program = program_of(2, (operator.add, [0, 1]), (np.sum, [2]))
    with pytest.raises(error) as caught:
        cases.fused(LOADER, program)(X.astype("i1"), operand)
    assert caught.value.__context__ is None


def test_scalars_that_are_equal_but_not_the_same_have_their_own_plans():
    program = program_of(2, (operator.mul, [0, 1]), (operator.pos, [2]))
    scale, ones = cases.fused(LOADER, program), np.ones(3, "i1")
    scalars = [1, 1.0, True, np.int64(1), np.float32(1), 0.0, -0.0]
    with TARGET.rehearsal():
        for scalar in scalars:
            scale(ones, scalar)
    for scalar in scalars:
        assert repr(scale(ones, scalar)) == repr([ones * scalar])


def test_shapes_and_scalars_need_no_new_kernel():
    total = cases.fused(LOADER, program_of(2, (operator.mul, [0, 1]), (np.sum, [2])))
    assert total(X, 2.0) == [132]
    n_kernels = len(TARGET.sources)
    assert total(np.ones((7, 9)), 0.5) == [31.5] and total(np.ones((2, 3, 4))[::-1], 3.0) == [72]
    assert len(TARGET.sources) == n_kernels


def test_a_program_with_ever_new_keys_is_traced_only_for_those_that_come_again(monkeypatch):
    traced, trace = [], tracing.trace
    monkeypatch.setattr(tracing, "trace", lambda *args: traced.append(1) or trace(*args))
    monkeypatch.setattr(plans, "EAGER_PLANS", 3)
    monkeypatch.setattr(LOADER, "is_patient", False)
    total = cases.fused(LOADER, program_of(2, (operator.mul, [0, 1]), (np.sum, [2])))
    assert [total(X, float(n))[0] for n in range(8)] == [66 * n for n in range(8)]
    assert len(traced) == 3
    assert total(X, 7.0) == total(X, 7.0) == [462] and len(traced) == 4


def test_views_of_an_input_stay_views_and_copies_do_not():
    calls = (np.transpose, [0]), (core.finalize, [1]), (np.sum, [0]), (np.shares_memory, [0, 2])
    program = program_of(2, *calls, (np.shares_memory, [0, 3]), n_outputs=2)
    assert cases.fused(LOADER, program)(X, [X]) == [True, False]


def test_steps_that_are_not_fused_drop_their_results_early():
    alive, counts = weakref.WeakSet(), []

    class Value:
        def __neg__(self):
            counts.append(len(alive))
            alive.add(result := Value())
            return result

    cases.fused(LOADER, program_of(1, *[(operator.neg, [i]) for i in range(4)]))(Value())
    assert counts == [0, 1, 1, 1]
