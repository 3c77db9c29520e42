"""An entry's formula, analysed."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from opgen.graph import meta
from opgen.graph.node import Graph, Node, walk
from opgen.spec.model import Arg, Op

ErrorKind = Literal["InvalidArgument", "InvalidType", "Unimplemented"]

META_TYPES = {
    **dict.fromkeys(("int", "int32_t", "int64_t", "long", "size_t"), "int"),
    **dict.fromkeys(("float", "double"), "float"),
    **dict.fromkeys(("int[]", "int64_t[]", "IntArray"), "ints"),
    **dict.fromkeys(("float[]", "double[]"), "floats"),
    "bool": "bool",
    "bool[]": "bools",
    "str": "str",
    "str[]": "strs",
    "Scalar": "scalar",
    "Scalar(int)": "int",
    "Scalar(int64_t)": "int",
    "DataType": "dtype",
    "Place": "place",
}


def meta_type(arg: Arg) -> str | None:
    return META_TYPES.get(arg.type) or META_TYPES.get(arg.base_type)


class Check(NamedTuple):
    """Where `guard` holds, `condition` must."""

    guard: Node
    condition: Node
    message: str
    kind: ErrorKind = "InvalidArgument"

    def culprits(self) -> list[Node]:
        """The facts about arguments that the message should show."""
        leaves = [node for node in walk([self.condition]) if node.op in meta.LEAVES and not node.free]
        return [leaf for leaf in leaves if leaf.op != "present" and leaf.type != "place"]


class Result(NamedTuple):
    name: str
    node: Node  # a tensor, or a list of them
    present: Node  # false where an optional output is left out


@dataclass(frozen=True)
class Program:
    op: Op
    graph: Graph
    inputs: dict[str, Node]
    results: tuple[Result, ...]
    checks: tuple[Check, ...]
    key: Node  # the dtype that selects the kernel
    dtypes: tuple[str, ...]
    facts: Node  # what holds once the checks have passed

    def nodes(self) -> list[Node]:
        return walk(node for result in self.results for node in (result.node, result.present))

    def reads(self) -> set[str]:
        """The inputs whose elements are read."""
        return {node.value for node in self.nodes() if node.op == "input"}


def leaf_label(leaf: Node) -> str:
    name = leaf.value
    return {"shape_of": f"{name}.shape", "dtype_of": f"{name}.dtype", "count": f"len({name})"}.get(
        leaf.op, name
    )
