"""What a kernel does, as records: buffers, views, and nests of loops."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from opgen.graph.node import Node
from opgen.loops.structure import Step


class Place(NamedTuple):
    """Where values are written: an output or a temporary, seen through views."""

    base: str | Node
    dtype: Node
    views: tuple[tuple[str, tuple[Node, ...]], ...] = ()
    contiguous: bool = True

    def through(self, op: str, *args: Node) -> "Place":
        return Place(self.base, self.dtype, (*self.views, (op, args)), self.contiguous and op == "reshape")


@dataclass(eq=False)
class Slot:
    """One tensor that a nest reads or writes."""

    # A table is indexed by values. A keep holds what an earlier loop computed, if that fits in cache.
    role: Literal["input", "table", "index", "store", "reduce", "keep"]
    node: Node
    guard: Node
    storage: Node | None = None  # its dtype in memory; None where that is the dtype of its registers
    place: Place | None = None  # None for what lives within the nest alone
    value: Node | None = None  # what a loop writes, in terms of `load` nodes
    reads: list["Slot"] = field(default_factory=list)

    @property
    def domain(self) -> Node:
        """The shape that a sink's loop runs over."""
        return self.node.args[0].shape if self.role == "reduce" else self.node.shape


@dataclass(eq=False)
class Nest:
    """Loops that the runtime runs tile by tile, so that what passes between them stays in cache."""

    slots: list[Slot]
    loops: list[list[Slot]]  # the sinks of each
    loads: dict[Node, Slot]  # the slot that each leaf of a loop reads


class Allocate(NamedTuple):
    node: Node
    dtype: Node


class View(NamedTuple):
    node: Node


class Scatter(NamedTuple):
    node: Node


class Repeat(NamedTuple):
    count: Node  # type: ignore[assignment]
    index: Node  # type: ignore[assignment]
    steps: list[Step]


Action: TypeAlias = Allocate | View | Scatter | Repeat | Nest
