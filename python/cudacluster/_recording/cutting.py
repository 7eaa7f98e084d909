"""Cuts recorded steps into segments, each of which a launch submits as one task.

A step joins a segment with the same options, unless that would hold work up: the segment must not
have to wait for one more segment, and no other may be waiting for it. So a segment reads only those
that were begun before it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from cudacluster._recording.steps import Native, Placeholder, RecordedStep

_LIMITS = ("workers", "allow_other_workers", "resources")


@dataclass(eq=False)
class Segment:
    number: int
    steps: list[RecordedStep]
    sources: set["Segment"]  # It reads results of these.
    outputs: dict[Placeholder, None] = field(default_factory=dict)  # Other segments read these.


def _form_of(step: RecordedStep) -> tuple[bool, bool]:
    return type(step.function) is Native, step.is_captured


def _without_limits(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in _LIMITS}


def _may_join(step: RecordedStep, sources: set[Segment], segment: Segment) -> bool:
    """A step that may run anywhere can follow its inputs to a segment that may not.

    A deadline is for one call, so its step stays alone.
    """
    first = segment.steps[0]
    follows = segment in sources and step.options == _without_limits(first.options)
    return (
        (follows or step.options == first.options)
        and _form_of(step) == _form_of(first)
        and not ("deadline" in step.options or segment.outputs)
        and sources - {segment} <= segment.sources
    )


def cut(steps: Iterable[RecordedStep]) -> list[Segment]:
    segments: list[Segment] = []
    makers: dict[Placeholder, Segment] = {}
    newest: dict[str, Segment] = {}  # These are by their options.
    for step in steps:
        reads = {each: makers[each] for each in step.placeholders() if each in makers}
        sources, kind = set(reads.values()), repr((_form_of(step), sorted(step.options.items())))
        candidates = max(sources, key=lambda each: each.number, default=None), newest.get(kind)
        segment = next((c for c in candidates if c and _may_join(step, sources, c)), None)
        if segment is None:
            segment = newest[kind] = Segment(len(segments), [], sources)
            segments.append(segment)
        segment.steps.append(step)
        makers[step.result] = segment
        for result, maker in reads.items():
            if maker is not segment:
                maker.outputs[result] = None
    return segments
