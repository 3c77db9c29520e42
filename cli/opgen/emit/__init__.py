"""One module for each kind of generated file, and the one writer."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opgen.graph.analyse import Library


def render(library: "Library") -> dict[str, str]:
    """Every file of the output folder, by its path within it."""
    from opgen.emit.tree import Tree

    return Tree.of(library.entries)
