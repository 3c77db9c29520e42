"""What makes the output folder stand alone: its Python package and its build files."""

from collections.abc import Mapping

from opgen.emit.python import function_names, module_name
from opgen.emit.text import template
from opgen.emit.tree import PACKAGE
from opgen.spec.model import Op


def render(built: list[tuple[Op, list[Op], list[Op]]], files: Mapping[str, str]) -> dict[str, str]:
    ops = sorted((module_name(op), list(function_names(op))) for op, formulas, _ in built if formulas)
    return {
        f"{PACKAGE}/__init__.py": template("python/package.py", ops=ops),
        f"{PACKAGE}/ops/__init__.py": '"""A module for each op."""\n',
        f"{PACKAGE}/composite/__init__.py": '"""A composite rule for each op."""\n',
    }
