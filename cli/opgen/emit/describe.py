"""What `opgen show` prints about an op."""

import textwrap
from collections.abc import Iterator

from opgen.emit import composite, op_yaml
from opgen.graph.analyse import Entry
from opgen.graph.node import Node, walk
from opgen.graph.program import Program
from opgen.loops.plan import Allocate, Nest, Repeat, Scatter, Slot
from opgen.loops.schedule import schedule
from opgen.loops.structure import Step


def _label(node: Node) -> str:
    if named := node.graph.names.get(node):
        return str(named)
    inputs = sorted({x.value for x in walk([node]) if x.op == "input" and isinstance(x.value, str)})
    return inputs[0] if node.op == "input" and inputs else f"{node.op}({', '.join(inputs)})"


def _sink(slot: Slot) -> str:
    if slot.place and isinstance(slot.place.base, str):
        return slot.place.base + f" (a {slot.node.op})" * (slot.role == "reduce")
    return _label(slot.node) + (" (in memory)" if slot.place else " (in cache)")


def _steps(steps: list[Step]) -> Iterator[str]:
    for step in steps:
        sometimes = "" if step.guard.is_const else ", for some arguments"
        match step.what:
            case Allocate(node):
                yield f"a temporary for {_label(node)}{sometimes}"
            case Scatter(node):
                yield f"a scatter into {_label(node)}{sometimes}"
            case Repeat(steps=body):
                yield f"for each item of a list{sometimes}:"
                yield from (f"  {line}" for line in _steps(body))
            case Nest(loops=loops):
                yield f"one pass over memory, tile by tile{sometimes}:"
                for number, loop in enumerate(loops, 1):
                    reads = dict.fromkeys(_label(source.node) for slot in loop for source in slot.reads)
                    writes = ", ".join(dict.fromkeys(map(_sink, loop)))
                    yield f"  loop {number}: {', '.join(reads) or 'nothing'} -> {writes}"


def _rule(program: Program) -> str:
    text = composite.python_rule(program)
    return text[text.index("def ") :]


def sections(entry: Entry, parts: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Headings, each with its text."""
    for link in entry.chain() if "signature" in parts else ():
        yield f"signature of {link.op.name}", op_yaml.entry_text(link)
    for link in entry.chain():
        part = "decomposition" if link is entry else "gradient"
        if link.formula and part in parts:
            yield f"{part}: {link.op.name}", _rule(link.formula)
    for link in entry.chain() if "loops" in parts else ():
        if link.formula:
            yield f"loops of {link.op.name}", "\n".join(_steps(schedule(link.formula)))


def describe(entry: Entry, parts: tuple[str, ...]) -> str:
    return "\n\n".join(
        f"# {head}\n{textwrap.indent(text.strip(), '  ')}" for head, text in sections(entry, parts)
    )
