"""The generated kernels, compiled for the CPU."""

import numpy as np
import pytest

import kernel_cases as cases
from host_kernels import LOADER, TARGET
from kernel_cases import assert_same, count_launches


def check(checks):
    """Each check is a program, its inputs and a note. All must be fused."""
    functions = [cases.fused(LOADER, program) for program, _, _ in checks]
    with TARGET.rehearsal():
        for function, (_, inputs, note) in zip(functions, checks):
            before = count_launches()
            function(*inputs)
            assert count_launches() > before, note
    for function, (program, inputs, note) in zip(functions, checks):
        for found, expected in zip(function(*inputs), cases.unfused(program, *inputs), strict=True):
            assert_same(found, expected, note)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64", "float32"])
def test_ufuncs_agree_with_numpy_at_the_edges_of_a_dtype(dtype):
    check([(program, inputs, str(names)) for names, program, inputs in cases.ufunc_cases(dtype)])


def test_loops_visit_each_point_once_whatever_the_strides():
    check([(*cases.loop_case(seed, np)[:2], f"seed {seed}") for seed in range(88)])
