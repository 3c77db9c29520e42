"""InferMeta functions, filed by the number of inputs. Those of gradients go in backward.h and backward.cc."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from opgen.emit.signature import infer_meta_args, output_name, parameters
from opgen.emit.sources import Pasted, paste
from opgen.emit.text import cpp_name, signature, template
from opgen.graph.analyse import Entry
from opgen.spec.model import Op, camel_case

_BY_INPUT_COUNT = ("nullary", "unary", "binary", "ternary")
PADDLES_OWN = [
    f"paddle/phi/infermeta/{name}.h" for name in (*_BY_INPUT_COUNT, "multiary", "fusion", "backward")
]


class Function(NamedTuple):
    file: str
    name: str
    declaration: str
    definition: str  # empty where the function is only declared
    source: Pasted | None
    takes_config: bool
    borrows: bool  # whether it is, or calls, a function of Paddle's own


def file_of(op: Op) -> str:
    inputs = [arg for arg in infer_meta_args(op) if arg.is_tensor]
    if op.forward:
        return "backward"
    return (
        "multiary" if len(inputs) > 3 or any(arg.is_list for arg in inputs) else _BY_INPUT_COUNT[len(inputs)]
    )


def function_name(entry: Entry) -> str:
    """An op's requirements cannot go into a function that others share, so it then gets one of its own."""
    op = entry.op
    assert op.infer_meta is not None
    only_declared = entry.program and not entry.formula and not op.infer_meta.source
    return f"{camel_case(op.name)}CheckedInferMeta" if only_declared else op.infer_meta.func


def function(entry: Entry, folder: str) -> Function | None:
    op = entry.op
    if op.infer_meta is None or op.unfinished:
        return None
    name = function_name(entry)
    source = paste(op.infer_meta.source, op, folder) if op.infer_meta.source else None
    head = source and re.search(rf"\bvoid\s+{re.escape(name)}\s*\(([^{{;]*)\)\s*\{{", source.text)
    takes_config = bool(head and "MetaConfig" in head[1])
    listed = parameters(op, infer_meta_args(op), "MetaTensor")
    declaration = signature(
        f"void {name.rpartition('::')[2]}", listed + ["MetaConfig config = MetaConfig()"] * takes_config, ";"
    )
    definition = ""
    if entry.program:
        from opgen.emit.infermeta_body import body

        delegate = ""
        if source or not entry.formula:
            inner = f"{name}Unchecked" if source else op.infer_meta.func
            passed = [
                *(cpp_name(arg.name) for arg in infer_meta_args(op)),
                *(output_name(op, o) for o in op.outputs),
            ]
            delegate = f"{inner}({', '.join(passed + ['config'] * takes_config)})"
            source = source._replace(text=re.sub(rf"\b{name}\b", inner, source.text)) if source else None
        opening = signature(f"void {name}", listed + ["MetaConfig config"] * takes_config, " {")
        definition = "\n".join(filter(None, (opening, body(entry.program, delegate), "}")))
    return Function(
        file_of(op), name, declaration, definition, source, takes_config, not source and not entry.formula
    )


def render(functions: Iterable[Function], folder: str, line_marks: bool) -> dict[str, str]:
    by_file: dict[str, dict[str, Function]] = {}
    for found in sorted(functions, key=lambda found: found.name):
        # Entries may share a function. One that spells its parameters differently declares it again.
        by_file.setdefault(found.file, {}).setdefault(
            found.name if not found.definition else found.declaration, found
        )
    files = {}
    for name, found_by_key in by_file.items():
        members = list(found_by_key.values())
        header = f"{folder}/infermeta/{name}.h"
        files[header] = template("phi/infermeta.h", declarations=[found.declaration for found in members])
        sources = [found.source for found in members if found.source]
        definitions = [found.definition for found in members if found.definition]
        if sources or definitions:
            paths = ["paddle/phi/core/enforce.h", *["opgen/runtime/paddle/convert.h"] * bool(definitions)]
            paths += PADDLES_OWN * any(found.borrows and found.definition for found in members)
            lines = {
                *(f'#include "{path}"' for path in paths if path != header),
                *(i for s in sources for i in s.includes),
            }
            files[header[:-1] + "cc"] = template(
                "phi/infermeta.cc",
                header=header,
                includes=sorted(lines),
                sources=sources,
                definitions=definitions,
                line_marks=line_marks,
            )
        for source in sources:
            files.update(source.headers)
    return files
