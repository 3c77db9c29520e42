"""One module for each kind of generated file, and the one writer."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from opgen.diagnostics import Diagnostic, SpecError

if TYPE_CHECKING:
    from opgen.graph.analyse import Library
    from opgen.spec.model import SpecSet


def generate(
    specs: "SpecSet", progress: Callable[[int, int], None] | None = None
) -> tuple[Mapping[str, str], list[Diagnostic]]:
    """Every file of the output folder by its path within it, and every error besides the loader's.

    Ops are read and printed one at a time, so that a large set's graphs are never in memory together.
    """
    from opgen.emit.names import check_ops
    from opgen.emit.tree import Tree
    from opgen.graph.analyse import analyse_each

    tree, errors = Tree(), list(check_ops(specs))
    refused = {error.op for error in errors}
    total = sum(not op.forward for op in specs.ops)
    for done, found in enumerate(analyse_each(specs), 1):
        if isinstance(found, Diagnostic):
            errors.append(found)
        elif not any(link.op.name in refused for link in found.chain()):
            try:
                tree.add(found)
            except SpecError as error:
                errors += error.diagnostics
        if progress:
            progress(min(done, total), total)
    return ({} if errors else tree.whole()), errors


def render(library: "Library") -> Mapping[str, str]:
    """The same files, for ops that have been read already."""
    from opgen.emit.tree import Tree

    tree = Tree()
    for entry in library.entries:
        tree.add(entry)
    return tree.whole()
