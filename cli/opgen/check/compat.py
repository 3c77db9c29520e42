"""op_compat.yaml, which maps phi's names to fluid's."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from opgen.check.finding import finding
from opgen.diagnostics import Diagnostic, Span, suggest
from opgen.spec.model import Arg, Op, Output, SpecSet
from opgen.spec.yamlfile import YamlFile, merged_items

_NAMES = re.compile(r"(\w+)\s*(?:\(\s*(\w+)\s*\))?")  # `add (elementwise_add)`
_SECTIONS = ("inputs", "outputs", "attrs", "scalar", "int_array")


class CompatName(NamedTuple):
    section: str
    name: str
    old: str
    span: Span


class CompatEntry(NamedTuple):
    ops: list[tuple[str, str]]  # (phi name, fluid name) of the op, then of its grads
    names: list[CompatName]
    extra: set[str]  # the words of its extra attributes and outputs
    by_hand: list[str]  # the ops whose arguments reach their kernel through hand-written code


def _mapping(node: Node | None) -> dict[str, tuple[Node, Node]]:
    pairs = merged_items(node) if isinstance(node, MappingNode) else []
    return {key.value: (key, value) for key, value in pairs if isinstance(key, ScalarNode)}


def _text(node: Node) -> str:
    if isinstance(node, SequenceNode):
        return ", ".join(map(_text, node.value))
    return node.value if isinstance(node, ScalarNode) else ""


def read_compat(path: Path) -> list[CompatEntry]:
    file = YamlFile(path)
    entries = []
    for node in file.root.value if isinstance(file.root, SequenceNode) else ():
        fields = {name: value for name, (_, value) in _mapping(node).items()}
        lines = [_text(fields[key]) for key in ("op", "backward") if key in fields]
        ops = [(new, old or new) for line in lines for new, old in _NAMES.findall(line)]
        names = [
            CompatName(section, name, _text(value), file.span(key))
            for section in _SECTIONS
            for name, (key, value) in _mapping(fields.get(section)).items()
        ]
        extra = " ".join(_text(value) for _, value in _mapping(fields.get("extra")).values())
        if ops:
            by_hand = _text(fields["manual_signature"]) if "manual_signature" in fields else ""
            entries.append(CompatEntry(ops, names, set(re.findall(r"\w+", extra)), by_hand.split(", ")))
    return entries


def check_compat(entries: list[CompatEntry], specs: SpecSet) -> Iterator[Diagnostic]:
    named: dict[str, list[Op]] = defaultdict(list)
    for op in specs.ops:
        named[op.name.removesuffix("_")].append(op)
    for entry in entries:
        if not (ops := named.get(entry.ops[0][0].removesuffix("_"))):
            continue  # an op that is still written by hand
        family = [op for name, _ in entry.ops for op in named.get(name.removesuffix("_"), ())]
        for op in family:  # the list grows, to take in grads of every order
            grad = specs.backward_of(op)
            if grad and not any(grad is other for other in family):
                family.append(grad)
        known = {arg.name for op in family for arg in op.args} | {
            out.name for op in family for out in op.outputs
        }
        for section, name, old, span in entry.names:
            if name not in known and name not in entry.extra and old not in entry.extra:
                message = (
                    f"`{section}` of `{ops[0].name}` maps `{name}`, which is none of its arguments or outputs"
                )
                mapped = {other.name for other in entry.names if other.section == section}
                args = ops[0].inputs if section == "inputs" else ops[0].attrs
                items: Sequence[Arg | Output] = ops[0].outputs if section == "outputs" else args
                remedy = suggest(
                    name, {item.name for item in items} - mapped, "names that are not mapped yet"
                )
                yield finding("compat-name", span, message, remedy, ops[0].name, (ops[0].span, "the op"))
