"""Syntax trees of function bodies and expressions, by tree-sitter, tied back to their tokens."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser, Query, QueryCursor

from opgen.cxx.edits import Tokens, call_at, text_at
from opgen.cxx.tokens import Token

# Words that the grammar does not know, and what it reads in their place.
_MASKS = dict.fromkeys(
    (
        "HOSTDEVICE",
        "DEVICE",
        "UNUSED",
        "EIGEN_DEVICE_FUNC",
        "__global__",
        "__device__",
        "__host__",
        "__shared__",
    ),
    "",
) | {"CUDA_KERNEL_LOOP": "while", "CUDA_KERNEL_LOOP_TYPE": "while", "<<<": "("}
TYPED_GETTERS = ("BOOST_GET", "BOOST_GET_CONST", "PADDLE_GET", "PADDLE_GET_CONST")

_DECLARED = """
(declaration declarator: (_) @declarator)
(parameter_declaration declarator: (_) @declarator)
(optional_parameter_declaration declarator: (_) @declarator)
(for_range_loop declarator: (_) @declarator)
(alias_declaration name: (_) @declarator)
(type_definition declarator: (_) @declarator)
"""


@cache
def _grammar() -> tuple[Parser, Query]:
    language = Language(tree_sitter_cpp.language())
    return Parser(language), Query(language, _DECLARED)


def _masked(tokens: Sequence[Token]) -> list[str]:
    """One line for each token, so that a node's rows are indexes into the tokens."""
    lines = [token[0] for token in tokens]
    in_launch = False
    for index, text in enumerate(lines):
        if text[-1:] == '"' or text[:1] == "#":
            lines[index] = "" if text[0] == "#" else '""'
        elif text in _MASKS:
            lines[index] = _MASKS[text]
            in_launch |= text == "<<<"
        elif text == ">" and text_at(tokens, index + 1) == ">" and not tokens[index + 1].space:
            if in_launch and text_at(tokens, index + 3) == "(":
                lines[index : index + 3] = ")", "", ""
                in_launch = False
            elif not in_launch:
                lines[index : index + 2] = ">>", ""
        elif text == "template" and text_at(tokens, index - 1) in (".", "->"):
            lines[index] = ""
        elif text in TYPED_GETTERS and (call := call_at(tokens, index)) and len(call.arguments) == 2:
            lines[index + 2 : index + 3 + len(call.arguments[0])] = [""] * (len(call.arguments[0]) + 1)
        elif "\n" in text:
            lines[index] = "0"
    return lines


class Tree:
    """The tree of a block in braces."""

    def __init__(self, block: Sequence[Token]) -> None:
        self.tokens = list(block)
        self._lines = _masked(block)
        self._root = _grammar()[0].parse(("void f()" + "\n".join(self._lines)).encode()).root_node

    @property
    def body(self) -> Node | None:
        function = self._root.named_children[0] if self._root.named_children else None
        return function.child_by_field_name("body") if function else None

    def tokens_of(self, node: Node) -> Tokens:
        row, column = node.end_point
        return self.tokens[node.start_point[0] : row + 1 + (column == 2 and self._lines[row] == ">>")]

    def first(self, node: Node) -> Token:
        return self.tokens[node.start_point[0]]

    def declared_name(self, declarator: Node) -> str:
        """The name within `*name = 1`, `&name` or `name(1)`."""
        return next((t.text for t in self.tokens_of(declarator) if t.is_name and t.text != "const"), "")

    def declared_names(self) -> Counter[str]:
        """How often each local name is declared."""
        found = QueryCursor(_grammar()[1]).captures(self._root).get("declarator", [])
        # `Type name(argument);` reads as a function declaration, whose parameters declare nothing.
        return Counter(self.declared_name(node) for node in found if not _in_function_declarator(node))


def _in_function_declarator(node: Node) -> bool:
    parameters = node.parent.parent if node.parent and node.parent.type == "parameter_declaration" else None
    return bool(parameters and parameters.parent and parameters.parent.type == "function_declarator")
