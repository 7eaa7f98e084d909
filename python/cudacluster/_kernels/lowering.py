"""Prepares a worker's programs for fusion. Nothing is traced or compiled before an array comes."""

import importlib
import importlib.util
import os
from collections.abc import Callable
from functools import partial

from cudacluster._kernels import native, plans, runs
from cudacluster._kernels.compiler import loading, targets
from cudacluster._serialization.programs import Program

MODE_VARIABLE = "CUDACLUSTER_FUSION"

# This takes a cc_call's address and the pickle of the task's parameters. It returns whether it has
# done the task's work.
TaskRunner = Callable[[int, bytes], bool]
Preparer = Callable[[Program], tuple[Program, TaskRunner | None]]


def _task_runner(loader: loading.Loader, program: Program) -> TaskRunner:
    table: plans.PlanTable[native.Plan] = plans.PlanTable(loader)

    def find(
        key: bytes, parameters: bytes, inputs: list[native.TaskInput], n_outputs: int
    ) -> native.Plan | None:
        def plan() -> tuple[plans.Draft, Callable[[native.Plan], native.Plan]]:
            task_plans = importlib.import_module("cudacluster._kernels.task_plans")
            draft = task_plans.draft(loader.target, program, parameters, inputs, n_outputs)
            return draft, lambda finished: finished

        return table.find(key, plan)

    return partial(native.module().run_task, table.known, find)


def prepare(loader: loading.Loader, program: Program) -> tuple[Program, TaskRunner | None]:
    """Returns the program to run, and what to try first for each task if all steps are known."""
    is_known = program.n_inputs > 0 and None not in runs.work_of_steps(program)
    fused = runs.fuse(loader, program, range(len(program.outputs)))
    return fused, _task_runner(loader, program) if is_known else None


def for_cuda_worker() -> Preparer | None:
    """Returns None if nothing is to be fused."""
    mode = os.environ.get(MODE_VARIABLE) or "auto"
    if mode not in ("auto", "wait", "off"):
        raise ValueError(f"{MODE_VARIABLE} is {mode!r}, and not auto, wait or off")
    if mode == "off" or importlib.util.find_spec("cupy") is None:
        return None
    patience = None if mode == "wait" else loading.PATIENCE
    return partial(prepare, loading.Loader(targets.CuPyTarget(), patience))
