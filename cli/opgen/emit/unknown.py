"""Meta values where extents may be unknown, as they are while a static program is built.

An unknown int is a sentinel, which the runtime's list functions pass on. Here, arithmetic and branches on
such ints are guarded, and each condition gets another that says whether it can be decided.
"""

from collections.abc import Sequence

from opgen.graph import meta, tensors
from opgen.graph.meta import apply
from opgen.graph.node import Node, walk

# These give the sentinel for an unknown result by themselves.
_SOURCES = ("at", "product", "total", "folded", "var")
# These let an unknown extent pass.
_LENIENT = ("broadcastable", "expandable", "valid_shape", "len")


class Unknowns:
    def __init__(self, roots: Sequence[Node]) -> None:
        self._depends: set[Node] = set()  # on extents
        self._known: dict[Node, Node] = {}  # whether a number or a condition is known, if it might not be
        # A loop's state may come to hold an extent.
        folds = [
            node
            for node in walk(roots)
            if node.op == "fold" and any(p.op == "shape_of" for p in walk([node]))
        ]
        self._states = {
            state for loop in folds for state in meta.fold_parts(loop)[2] if state.type in ("int", "ints")
        }
        self._done = tensors.rewrite(roots, self._change)

    def __getitem__(self, node: Node) -> Node:
        return self._done[node]

    def known(self, node: Node) -> Node:
        return self._known.get(self._done[node], node.graph.const(True))

    def _stored(self, value: Node) -> Node:
        """An int as it goes into a list."""
        if value.type != "int" or value not in self._known or value.op in _SOURCES:
            return value
        return meta.select(self._known[value], value, value.graph.node("unknown", "int"))

    def _all_known(self, values: Sequence[Node]) -> list[Node]:
        lists = [
            v.graph.node("known", "bool", (v,)) for v in values if v.type == "ints" and v in self._depends
        ]
        return [*lists, *(self._known[value] for value in values if value in self._known)]

    def _change(self, old: Node, node: Node) -> Node:
        graph, true = node.graph, node.graph.const(True)
        if node.op != "shape_of" and self._depends.isdisjoint(node.args) and node not in self._states:
            return node
        if node.op == "len" or node in self._depends:
            return node
        doubts = [self._known[arg] for arg in node.args if arg in self._known]
        if node.op in ("list", "fold") or (node.op == "with_item" and node.args[1] not in self._known):
            node = meta.rebuild(node, self._kept(node))
        elif node.op == "select" and node.type in ("int", "ints"):
            condition, a, b = node.args[0], *map(self._stored, node.args[1:])
            node = meta.select(condition, a, b)
            if condition in self._known:
                node = meta.select(self._known[condition], node, graph.node("either", node.type, (a, b)))
            if node.type == "int":
                self._known[node] = graph.node("known", "bool", (node,))
        elif node.type == "int" and node.op in _SOURCES:
            own = graph.node("known", "bool", (node,))
            self._known[node] = meta.all_of(*doubts, own)
        elif node.op == "eq" and node.args[0].type == "ints":
            differ = meta.negate(graph.node("compatible", "bool", node.args))
            self._known[node] = meta.any_of(differ, meta.all_of(true, *self._all_known(node.args)))
        elif node.op in ("and", "or") and doubts:
            # One side that is known can decide the whole.
            deciding = [
                meta.all_of(self._known.get(arg, true), arg if node.op == "or" else meta.negate(arg))
                for arg in node.args
                if len(doubts) == 1 and arg not in self._known
            ]
            self._known[node] = meta.any_of(*deciding, meta.all_of(*doubts))
        elif node.type not in ("ints", "loop") and (
            tests := doubts if node.op in _LENIENT else self._all_known(node.args)
        ):
            self._known[node] = meta.all_of(*tests)
        self._depends.add(node)
        return node

    def _kept(self, node: Node) -> tuple[Node, ...]:
        if node.op != "fold":
            return tuple(map(self._stored, node.args))
        count, index, states, first, step = meta.fold_parts(node)
        steps = meta.select(self._known[count], count, 0) if count in self._known else count
        # A condition that cannot be decided is taken to hold, since it is checked again when the op runs.
        values = [
            apply("or", meta.negate(self._known[v]), v)
            if v.type == "bool" and v in self._known
            else self._stored(v)
            for v in (*first, *step)
        ]
        return (steps, index, *states, *values)
