"""Groups sinks into loops, and loops into nests."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from opgen.graph import logic, meta, tensors
from opgen.graph.node import TENSOR, Node, tensor_args, walk
from opgen.graph.primitives import REDUCTIONS, cost
from opgen.loops.plan import Nest, Place, Slot

T = TypeVar("T")

# In additions: a value that costs less than this is computed again in a later loop.
WORTH_KEEPING = 10


@dataclass(eq=False)
class Sink:
    node: Node
    place: Place | None
    guard: Node
    after: "Sink | None" = None  # one that must have written the same place first
    defines: bool = False  # whether it computes its node, which the others load
    held: bool = False  # whether they do
    time: tuple[int, int] = (0, 0)
    value: Node = None  # type: ignore[assignment]

    @property
    def reduces(self) -> bool:
        return self.defines and self.node.op in REDUCTIONS

    @property
    def domain(self) -> Node:
        return self.node.args[0].shape if self.reduces else self.node.shape


def leaf(op: str, source: Node, *args: Node, dtype: Node | None = None) -> Node:
    """A node of a loop's body that stands for `source`: a load, an index, a gather or a random draw."""
    graph = source.graph
    node = graph.node(
        op if dtype is None else f"{op}_as", TENSOR, (*args, *([dtype] if dtype else [])), source
    )
    node.shape, node.dtype = source.shape, dtype or source.dtype
    return node


def leaves(value: Node) -> list[Node]:
    return [
        node
        for node in walk([value], tensor_args)
        if node.op in ("load", "load_as", "index", "gather", "kept")
    ]


def _components(
    items: list[T], keys: Callable[[T], Iterable[Hashable]], fits: Callable[[T, T], bool]
) -> list[list[T]]:
    """Groups items that share a key, where they fit together."""
    parent = list(range(len(items)))

    def root(i: int) -> int:
        while parent[i] != i:
            parent[i] = i = parent[parent[i]]
        return i

    holders: dict[Hashable, list[int]] = {}
    for i, item in enumerate(items):
        for key in keys(item):
            others = holders.setdefault(key, [])
            matches = [j for j in others if root(j) == root(i) or fits(items[j], item)]
            for j in matches:
                low, high = sorted((root(i), root(j)))
                parent[high] = low
            if not matches:
                others.append(i)
    groups: dict[int, list[T]] = {}
    for i, item in enumerate(items):
        groups.setdefault(root(i), []).append(item)
    return list(groups.values())


def has_positions(value: Node) -> bool:
    """Whether computing a value takes the positions of elements, other than to draw."""

    def operands(node: Node) -> list[Node]:
        stops = node.op in ("draw", "random") or (node.op in REDUCTIONS and node is not value)
        return [] if stops else tensor_args(node)

    return any(node.op in ("iota", "index") for node in walk([value], operands))


def _has_wide_lanes(value: Node) -> bool:
    """Whether a loop needs 64-bit lanes for a value even in a kernel whose dtype is narrower."""
    keys = [key for key in value.graph.kernel_dtypes if not key.endswith("64")]
    nodes = walk([value], lambda node: [] if node.op == "random" else tensor_args(node))
    dtypes = {node.dtype for node in nodes} if keys else ()
    return any(name.endswith("64") for dtype in dtypes for name in meta.all_possible(dtype, keys[-1:]))


def _shared_work(sink: Sink) -> set[Node]:
    return {node for node in walk([sink.value], tensor_args) if node.op != "splat"}


def fuse(
    sinks: list[Sink], facts: Node, bound: frozenset[Node], input_slot: Callable[[Node, Node], Slot]
) -> Iterator[tuple[int, Nest]]:
    wide = {sink: _has_wide_lanes(sink.value) for sink in sinks}

    def together(a: Sink, b: Sink) -> bool:
        small, large = (a.domain, b.domain) if meta.within(a.domain, b.domain) else (b.domain, a.domain)
        same = meta.within(small, large) and not meta.is_smaller(small, large)
        # 64-bit lanes halve a loop's speed, which one that seldom runs must not cost the other.
        apart = a.guard is not b.guard and wide[a] != wide[b]
        return same and not apart and not logic.never(a.guard, b.guard, facts)

    for phase in sorted({sink.time[0] for sink in sinks}):
        members = [sink for sink in sinks if sink.time[0] == phase]
        work = {sink: _shared_work(sink) for sink in members}
        _postpone(members, work, together)

        def keys(sink: Sink) -> list[Hashable]:
            small = [sink.domain] if meta.likely_per_row(sink.domain) else []
            return [(sink.time, node) for node in (*work[sink], *small)]  # noqa: B023

        loops = _components(members, keys, together)
        held = {sink.node for sink in members if sink.held}

        def links(loop: list[Sink]) -> list[Node]:
            read = [part.value for sink in loop for part in leaves(sink.value) if part.op == "load"]
            return [node for node in (*read, *(sink.node for sink in loop if sink.defines)) if node in held]  # noqa: B023

        for group in _components(sorted(loops, key=lambda loop: loop[0].time), links, lambda a, b: True):
            yield phase, _nest(_column_totals_last(group), bound, input_slot)


def _postpone(sinks: list[Sink], work: dict[Sink, set[Node]], together: Callable[[Sink, Sink], bool]) -> None:
    """Moves sinks to later loops that can take them along, which saves passes."""

    def company(sink: Sink) -> list[Sink]:
        return [s for s in sinks if s is not sink and work[s] & work[sink] and together(s, sink)]

    held = {sink.node for sink in sinks if sink.held}
    last_per_row = max((sink.time for sink in sinks if meta.likely_per_row(sink.domain)), default=(0, 0))
    # A result waits for the last such loop, which also makes writing in place safe.
    for sink in (sink for sink in sinks if not sink.held):
        sink.time = max([sink.time, *(other.time for other in company(sink) if other.domain is sink.domain)])
        if meta.likely_per_row(sink.domain) and all(read.value in held for read in leaves(sink.value)):
            sink.time = max(sink.time, last_per_row)
    readers: dict[Node, list[Sink]] = {}
    for sink in sinks:
        for read in leaves(sink.value):
            readers.setdefault(read.value, []).append(sink)
    for sink in sorted((sink for sink in sinks if sink.held), key=lambda sink: sink.time, reverse=True):
        phase, level = min((reader.time for reader in readers.get(sink.node, ())), default=sink.time)
        latest = max(sink.time, (phase, level - 1))
        times = [other.time for other in company(sink) if sink.time <= other.time <= latest]
        if meta.likely_per_row(sink.domain):
            sink.time = latest
        elif sink.reduces:
            sink.time = min(times, default=sink.time)


def _column_totals_last(loops: list[list[Sink]]) -> list[list[Sink]]:
    """A loop that needs a total over all rows would keep those around it from sharing a row."""
    unready: set[Node] = set()
    early: list[list[Sink]] = []
    late: list[list[Sink]] = []
    for loop in loops:
        waits = any(read.value in unready for sink in loop for read in leaves(sink.value))
        (late if waits else early).append(loop)
        unready.update(
            sink.node
            for sink in loop
            if sink.defines and (waits or (sink.reduces and not meta.likely_per_row(sink.node.shape)))
        )
    return early + late


def _nest(loops: list[list[Sink]], bound: frozenset[Node], input_slot: Callable[[Node, Node], Slot]) -> Nest:
    loads: dict[Hashable, Slot] = {}
    bodies: list[list[Slot]] = []
    for loop in loops:
        bodies.append([])
        for sink in loop:
            role = "reduce" if sink.reduces else "store"
            slot = Slot(role, sink.node, sink.guard, sink.place and sink.place.dtype, sink.place, sink.value)  # type: ignore[arg-type]
            bodies[-1].append(slot)
            if sink.defines:
                loads[leaf("load", sink.node)] = slot
    needed = logic.needs([(sink.value, sink.guard) for loop in loops for sink in loop], bound)
    _keep_costly_values(bodies, loads, needed)
    slots: dict[Slot, None] = {}
    for slot in (slot for body in bodies for slot in body):
        assert slot.value is not None
        for read in leaves(slot.value):
            if read not in loads:
                loads[read] = input_slot(read, needed[read])
            slot.reads.append(loads[read])
            slots[loads[read]] = None
        slots[slot] = None
    return Nest(list(slots), bodies, loads)  # type: ignore[arg-type]


def _keep_costly_values(
    bodies: list[list[Slot]], loads: dict[Hashable, Slot], needed: dict[Node, Node]
) -> None:
    """Lets a later loop read what an earlier one computed. It computes it again for rows too long to keep."""
    first_seen: dict[Node, int] = {}
    work: dict[Node, int] = {}
    kept: dict[Node, int] = {}
    for number, body in enumerate(bodies):
        values = [slot.value for slot in body if slot.value]
        for node in walk(
            values,
            lambda node: [] if node in first_seen and work[node] >= WORTH_KEEPING else tensor_args(node),
        ):
            if node not in first_seen:
                first_seen[node] = number
                own = cost("draw" if node.op == "random" else node.op)
                work[node] = min(own + sum(work[arg] for arg in tensor_args(node)), 1000)
            elif work[node] >= WORTH_KEEPING and any(
                slot.domain is node.shape for slot in bodies[first_seen[node]]
            ):
                kept[node] = first_seen[node]
    for node, number in kept.items():
        slot = loads[leaf("kept", node)] = Slot("keep", node, needed[node], value=node)
        bodies[number].insert(0, slot)
    for number, body in enumerate(bodies):

        def change(old: Node, new: Node, number: int = number) -> Node:
            if kept.get(old, number) >= number:
                return new
            read = leaf("kept", old)
            return tensors.select(old.graph.node("is_kept", "bool", value=read), read, new)

        done = tensors.rewrite([slot.value for slot in body if slot.value], change, tensor_args)
        for slot in body:
            slot.value = slot.value and done[slot.value]
