"""Keeps the plans of one program, by the layouts and parameters that each is for."""

import logging
from collections.abc import Callable, Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

from cudacluster._kernels import native
from cudacluster._kernels.compiler.loading import Loader

logger = logging.getLogger(__name__)

# A plan costs as much to make as ten tasks do to run. So once a program has this many, it gets
# another only for a key that comes a second time, unless all tasks are to round alike.
EAGER_PLANS = 64
_MAX_PLANS = 1024
# Keys that come round in a cycle too long for the table are forgotten before they come again.
_MAX_SEEN_ONCE = _MAX_PLANS // 2

T = TypeVar("T")


class Draft(NamedTuple):
    """This is a plan whose launches lack their kernels."""

    n_inputs: int
    scratch_size: int
    outputs: Sequence[native.Output]
    launches: Sequence[native.Launch]
    sources: Sequence[str]


# This makes a draft, and a function that makes an entry of the table from the finished plan. It may
# instead give an entry that needs no plan, and raises an exception if there can be no entry.
Planner = Callable[[], tuple[Draft, Callable[[native.Plan], T]] | T]


class PlanTable(Generic[T]):
    def __init__(self, loader: Loader) -> None:
        self.known: dict[Hashable, T | None] = {}  # With None, the steps run as they are.
        self._loader = loader
        self._seen_once: set[int] = set()
        self._waiting: dict[Hashable, tuple[Draft, Callable[[native.Plan], T]]] = {}

    def _is_worth_planning(self, key: Hashable) -> bool:
        is_early = len(self.known) + len(self._waiting) < EAGER_PLANS
        if is_early or self._loader.is_patient or hash(key) in self._seen_once:
            return True
        if len(self._seen_once) >= _MAX_SEEN_ONCE:
            self._seen_once.clear()
        self._seen_once.add(hash(key))
        return False

    def _finish(self, draft: Draft) -> native.Plan | None:
        kernels = self._loader.find(draft.sources)
        if kernels is None:
            return None
        launches = tuple(each._replace(kernel=k) for each, k in zip(draft.launches, kernels))
        launcher, outputs = self._loader.target.launcher(), tuple(draft.outputs)
        return native.module().make_plan(
            launcher, draft.n_inputs, draft.scratch_size, outputs, launches
        )

    def find(self, key: Hashable, planner: Planner[T]) -> T | None:
        """Returns the entry for a key that is not known, or None if the steps are to run."""
        if key not in self._waiting and not self._is_worth_planning(key):
            return None
        if len(self.known) + len(self._waiting) >= _MAX_PLANS:
            self.known.clear()
            self._waiting.clear()
        try:
            entry = self._waiting.pop(key, None) or planner()
            if isinstance(entry, tuple):
                if (plan := self._finish(entry[0])) is None:
                    self._waiting[key] = entry
                    return None
                entry = entry[1](plan)
        except Exception:
            # If the steps themselves are at fault, they raise their own exception when they run.
            logger.debug("steps are not fused", exc_info=True)
            self.known[key] = None
            return None
        self.known[key] = entry
        return entry
