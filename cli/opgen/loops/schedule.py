"""Decides what is computed inline, what is held between loops, and what must go through memory.

A phase ends wherever a view needs computed values. Within a phase, a level ends at each reduction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from opgen.graph import logic, meta, tensors
from opgen.graph.meta import apply
from opgen.graph.node import TENSORS, Node, tensor_args, walk
from opgen.graph.primitives import REDUCTIONS, VIEWS, cost
from opgen.graph.program import Program
from opgen.graph.tensors import make
from opgen.loops.fuse import Sink, fuse, has_positions, leaf, leaves
from opgen.loops.lower import is_plain_view, is_stored, lower
from opgen.loops.plan import Allocate, Nest, Place, Repeat, Scatter, Slot, View
from opgen.loops.structure import Step

Root = tuple[Node, Place, Node]  # a value, where it goes, and when


@dataclass
class _Loop:
    """A loop over the items of a list, as the scheduler around it sees it."""

    count: Node
    index: Node
    guard: Node
    body: "Scheduler"
    after: Sink | None = None


def schedule(program: Program) -> list[Step]:
    values = lower([result.node for result in program.results])
    roots = [
        (x, Place(r.name, r.node.dtype), r.present) for x, r in zip(values, program.results, strict=True)
    ]
    return Scheduler(roots, program.facts).steps()


def storage(node: Node) -> Node:
    """The dtype of a stored tensor's elements. Temporaries are wide, so that results are rounded once."""
    if node.op == "select" and not _has_buffer(node):
        return meta.select(node.args[0], storage(node.args[1]), storage(node.args[2]))
    return (
        storage(node.args[0])
        if node.op in VIEWS
        else node.dtype
        if node.op == "input"
        else apply("wide", node.dtype)
    )


def _has_buffer(node: Node) -> bool:
    """Whether a tensor that is needed in memory gets a temporary of its own."""
    return not is_stored(node) or node.op not in ("input", "select", *VIEWS)


def _splits(node: Node) -> bool:
    """Whether each arm of a select is better stored by a loop of its own."""
    arms = node.args[1:]
    if arms[0].dtype is not arms[1].dtype or has_positions(arms[0]) != has_positions(arms[1]):
        return True
    return any(
        _splits(arm)
        if arm.op == "select"
        else arm.op in REDUCTIONS or (is_stored(arm) and not is_plain_view(arm))
        for arm in arms
    )


class Scheduler:
    def __init__(
        self,
        roots: Sequence[Root],
        facts: Node,
        bound: frozenset[Node] = frozenset(),
        index: Node | None = None,
    ) -> None:
        self.facts, self.bound, self.index = facts, bound, index
        self.needed = logic.needs([(value, guard) for value, _, guard in roots], bound)
        self.sinks: list[Sink] = []
        self.stores: dict[Node, list[Sink]] = {}
        self.loops: list[_Loop] = []
        self.inline: set[Node] = set()  # wanted in registers
        self.held: set[Node] = set()  # written by one loop for later ones
        self.buffered: set[Node] = set()  # wanted in memory
        self.outer: set[Node] = set()  # in memory before this loop over a list starts
        self.writers: dict[Node, list[Sink | _Loop]] = {}
        self.order = [node for node in walk(self.needed, tensor_args) if node.type != TENSORS]
        for root in roots:
            self._store(*root)
        for node in reversed(self.order):
            self._visit(node)

    def _store(self, node: Node, place: Place, guard: Node, after: Sink | None = None) -> None:
        """Has a value written to a place, by the loops that compute its parts if it is a view or a join."""
        if logic.never(guard, self.facts):
            return
        x = node.args[0]
        if node.op == "map":
            self._repeat(node, node.args[2], place.through("item", node.args[1]), guard, after)
        elif node.op == "select" and _splits(node):
            for arm, side in logic.operands(node, self.bound):
                self._store(arm, place, logic.both(guard, side), after)
        elif (
            node.op == "reshape"
            and not is_plain_view(x)
            and x.op != "slice"
            and (node.value or place.contiguous)
        ):
            self._store(x, place.through("reshape", x.shape), guard, after)
        elif node.op == "transpose" and not is_stored(x):
            self._store(x, place.through("transpose", apply("inverse_order", node.args[1])), guard, after)
        elif node.op == "concat":
            for position, piece in tensors.pieces(x):
                start = tensors.offset(x, node.args[1], position)
                stop = apply("add", start, apply("at", piece.shape, node.args[1]))
                part = place.through("slice", node.args[1], start, stop, node.graph.const(1))
                if x.op == "map":
                    self._repeat(x, piece, part, guard, after)
                else:
                    self._store(piece, part, guard, after)
        elif node.op == "pad":
            blank = self._clear(node, place, guard, after)
            self._store(x, place.through("slice", *node.args[2:]), guard, blank)
        else:
            self._sink(node, place, guard, after)

    def _sink(self, node: Node, place: Place, guard: Node, after: Sink | None = None) -> Sink:
        # A store rounds to its place's dtype by itself.
        value = node.args[0] if node.op in ("cast", "convert") and node.dtype is place.dtype else node
        sink = Sink(value, place, logic.diagram(guard), after)
        self.sinks.append(sink)
        self.stores.setdefault(value, []).append(sink)
        if isinstance(place.base, Node):
            self.writers.setdefault(place.base, []).append(sink)
        return sink

    def _clear(self, node: Node, place: Place, guard: Node, after: Sink | None = None) -> Sink:
        return self._sink(tensors.zeros(node.shape, node.dtype), place, guard, after)

    def _repeat(self, items: Node, value: Node, place: Place, guard: Node, after: Sink | None) -> None:
        count, index, _ = items.args
        body = Scheduler([(value, place, guard)], logic.both(self.facts, guard), self.bound | {index}, index)
        self.buffered |= body.outer
        self.loops.append(_Loop(count, index, logic.diagram(guard), body, after))
        if isinstance(place.base, Node):
            self.writers.setdefault(place.base, []).append(self.loops[-1])

    def _visit(self, node: Node) -> None:
        """Every user of `node` has said by now how it wants it."""
        stores = self.stores.get(node, [])
        wanted = node in self.inline or bool(stores)
        if not (wanted or node in self.buffered) or logic.never(self.needed[node], self.facts):
            return
        if wanted and is_stored(node):
            self.buffered.add(node)
        if (
            self.index is not None
            and self.index not in node.free
            and (node.op in REDUCTIONS or (node in self.buffered and _has_buffer(node)))
        ):
            self.outer.add(node)
            return
        if node.op in REDUCTIONS:
            if len(stores) == 1 and node not in self.inline and node not in self.buffered:
                stores[0].defines = True
            else:
                self.held.add(node)
        if node in self.buffered:
            if not _has_buffer(node):
                self.buffered.update(tensor_args(node))
            elif node not in self.held:
                self._fill(node)
        if is_stored(node) or not (node in self.inline or node in self.stores or node in self.held):
            return
        if node.op == "take":
            self.buffered.add(node.args[0])
        for arg in tensor_args(node)[node.op == "take" :]:
            self.inline.add(arg)
            if node.op != "draw" and self._worth_holding(arg, node):
                self.held.add(arg)

    def _worth_holding(self, arg: Node, user: Node) -> bool:
        """Whether `arg` is computed once a row, say, and used for each element."""
        if is_stored(arg) or arg.shape is user.shape:
            return False
        if meta.is_smaller(arg.shape, user.shape) or (
            meta.likely_per_row(arg.shape) and not meta.likely_per_row(user.shape)
        ):
            return self._work(arg, 4) >= 4
        if arg.shape.op in ("shape_of", "broadcast") or self._work(arg, 4) < 20:
            return False
        # A table that the formula computes from positions, such as one of angles, and then broadcasts.
        ops = {node.op for node in walk([arg], tensor_args)}
        return "iota" in ops and "draw" not in ops

    def _work(self, node: Node, depth: int) -> int:
        if is_stored(node) or node.op in REDUCTIONS:
            return 0
        if depth == 0:
            return 4
        return cost(node.op) + sum(self._work(arg, depth - 1) for arg in tensor_args(node))

    def _fill(self, node: Node) -> None:
        place, guard = Place(node, storage(node)), self.needed[node]
        if node.op == "scatter":
            self.buffered.update(tensor_args(node))
            self._clear(node, place, guard)
        elif node.op == "add_n":
            items = node.args[0]
            blank = self._clear(node, place, guard)
            so_far = make("input", node.shape, place.dtype, value=node)
            self._repeat(items, tensors.elementwise("add", so_far, items.args[2]), place, guard, blank)
        else:
            self._store(node, place, guard)

    def steps(self) -> list[Step]:
        return [step for _, step in sorted(self._phased_steps(), key=lambda pair: pair[0])]

    def _phased_steps(self) -> list[tuple[tuple[int, int], Step]]:
        ready: dict[Node, tuple[int, int]] = {}  # the phase and level at which a loop can have each value
        filled: dict[Node, int] = {}  # the phase at which each buffer can be read
        computed: dict[Node, Node] = {}  # each value in terms of its operands' uses
        used: dict[Node, Node] = {}  # each value as a loop gets it
        earliest: dict[Node, tuple[int, int]] = {}
        found: list[tuple[tuple[int, int], Step]] = []

        def phase(writer: Sink | _Loop) -> int:
            least = phase(writer.after) + 1 if writer.after else 0
            if isinstance(writer, _Loop):
                return max([least, *(filled[node] for node in writer.body.outer)])
            return max(least, (earliest if writer.defines else ready).get(writer.node, (0, 0))[0])

        for node in self.order:
            if not (node in self.inline or node in self.buffered or node in self.stores):
                continue
            guard, args = self.needed[node], tensor_args(node)
            if node in self.outer or logic.never(guard, self.facts):
                ready[node], filled[node] = (0, 0), 0
                used[node] = (
                    leaf("load", node) if node in self.outer else tensors.zeros(node.shape, node.dtype)
                )
                continue
            if not is_stored(node) and (node in self.inline or node in self.stores or node in self.held):
                table = [(filled[args[0]], 0)] if node.op == "take" else []
                earliest[node] = max([(0, 0), *table, *(ready[arg] for arg in args[len(table) :])])
                computed[node] = self._computed(node, used)
                held = node in self.held
                ready[node] = (earliest[node][0], earliest[node][1] + held)
                used[node] = leaf("load", node) if held else computed[node]
                if held:
                    place = Place(node, storage(node)) if node in self.buffered else None
                    self.sinks.append(Sink(node, place, guard, defines=True, held=True))
                    self.writers.setdefault(node, []).append(self.sinks[-1])
            if node in self.buffered:
                if _has_buffer(node):
                    filled[node] = max(map(phase, self.writers.get(node, [])), default=0) + 1
                    if node.op == "scatter":
                        filled[node] = max(filled[node], *(filled[arg] for arg in args)) + 1
                        found.append(((filled[node] - 1, 2), Step(Scatter(node), guard, None, (node, *args))))
                else:
                    filled[node] = max((filled[arg] for arg in args), default=0)
                    if node.op != "input":
                        found.append(((filled[node], 1), Step(View(node), guard, node, tuple(args))))
                if is_stored(node):
                    ready[node], used[node] = (filled[node], 0), leaf("load", node)

        for sink in self.sinks:
            time = (earliest if sink.defines else ready).get(sink.node, (0, 0))
            sink.time = max(time, (phase(sink), 0))
            sink.value = (computed if sink.defines else used).get(sink.node, sink.node)
        self._share_held()
        for phase_of_nest, nest in fuse(self.sinks, self.facts, self.bound, self._input_slot):
            guard = logic.either(*(slot.guard for loop in nest.loops for slot in loop))
            found.append(((phase_of_nest, 2), Step(nest, guard, None, _buffers(nest))))
        for loop in self.loops:
            steps = loop.body.steps()
            uses = tuple(variable for step in steps for variable in step.uses)
            found.append(
                ((phase(loop), 2), Step(Repeat(loop.count, loop.index, steps), loop.guard, None, uses))
            )
        for node in self.order:
            if node in self.buffered and node not in self.outer and _has_buffer(node):
                writers = self.writers.get(node, [])
                first = min((w.time[0] if isinstance(w, Sink) else phase(w) for w in writers), default=0)
                found.append(((first, 0), Step(Allocate(node, storage(node)), self.needed[node], node)))
        return found

    def _computed(self, node: Node, used: dict[Node, Node]) -> Node:
        if node.op == "iota":
            return leaf("index", node)
        if node.op == "draw":
            args = (
                leaf("index", make("iota", node.shape, node.graph.dtype("int64"))),
                *map(used.__getitem__, node.args[2:]),
            )
            return leaf("random", node, *args)
        if node.op == "take":
            return leaf("gather", node, used[node.args[1]])
        if node.op in REDUCTIONS:
            return used[node.args[0]]
        args = tuple(used.get(arg, arg) for arg in node.args)
        if node.op in ("cast", "convert") and args[0].op == "load" and args[0].value not in self.held:
            # An input whose dtype varies is converted as it is loaded.
            source = args[0].value
            if any(len(meta.possible(storage(source), key)) > 1 for key in node.graph.kernel_dtypes):
                loaded = leaf("load", source, dtype=node.dtype)
                return loaded if node.op == "convert" else leaf("round_to", node, loaded)
        return tensors.rebuild(node, args)

    def _share_held(self) -> None:
        """Gives a buffer to each held value that a later phase reads."""
        holders = {sink.node: sink for sink in self.sinks if sink.held}
        for sink in self.sinks:
            for read in leaves(sink.value):
                holder = holders.get(read.value) if read.op == "load" else None
                if holder and holder.place is None and holder.time[0] < sink.time[0]:
                    holder.place = Place(holder.node, storage(holder.node))
                    self.buffered.add(holder.node)

    def _input_slot(self, read: Node, guard: Node) -> Slot:
        node = read.value
        if read.op == "index":
            return Slot("index", node, guard)
        if read.op == "gather":
            return Slot("table", node, guard, storage(node.args[0]))
        return Slot("input", node, guard, storage(node))


def _buffers(nest: Nest) -> tuple[Node, ...]:
    read = [
        slot.node.args[0] if slot.role == "table" else slot.node
        for slot in nest.slots
        if slot.role in ("input", "table")
    ]
    written = [slot.place.base for slot in nest.slots if slot.place and isinstance(slot.place.base, Node)]
    return (*read, *written)
