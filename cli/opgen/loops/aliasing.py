"""Which inputs an output may overwrite as it is computed."""

from collections.abc import Iterator

from opgen.graph.node import walk
from opgen.loops.plan import Nest, Repeat, Slot
from opgen.loops.structure import Step


def _sinks(steps: list[Step]) -> Iterator[tuple[Nest | None, int, Slot]]:
    """In the order in which they run. Those in a loop over a list have no nest, since they run many times."""
    for step in steps:
        if isinstance(step.what, Nest):
            yield from (
                (step.what, number, slot) for number, loop in enumerate(step.what.loops) for slot in loop
            )
        elif isinstance(step.what, Repeat):
            yield from ((None, number, slot) for _, number, slot in _sinks(step.what.steps))


def is_written_through_views(steps: list[Step], output: str) -> bool:
    return any(slot.place and slot.place.base == output and slot.place.views for _, _, slot in _sinks(steps))


def paired_inputs(steps: list[Step], output: str) -> set[str]:
    """The inputs whose every element is last read before the same element of `output` is written."""
    sinks = list(_sinks(steps))
    writers = [
        (place, sink) for place, sink in enumerate(sinks) if sink[2].place and sink[2].place.base == output
    ]
    read: set[str] = set()
    unsafe: set[str] = set()
    for place, (nest, loop, slot) in enumerate(sinks):
        for source in slot.reads:
            if source.role not in ("input", "table"):
                continue
            names = {node.value for node in walk([source.node]) if node.op == "input"}
            read |= names
            for written, (own_nest, own_loop, own) in writers:
                if nest is own_nest is not None and own.role == "store" and own.place and not own.place.views:
                    in_time = loop < own_loop or (loop == own_loop and slot.domain is own.domain)
                    safe = in_time and source.node.op == "input"
                else:
                    safe = nest is not own_nest and place < written
                unsafe |= set() if safe else names
    return read - unsafe
