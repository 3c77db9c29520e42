"""Spec entries as YAML text, laid out as people write them."""

import math
from collections.abc import Iterable
from typing import Any

import yaml

from opgen.cxx.tokens import string_literal

WIDTH = 110


class Inline(list[Any]):
    """A list that is written on one line."""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    if "\n" not in text:
        return dumper.represent_str(text)
    lines = "".join(line.rstrip().expandtabs(4) + "\n" for line in text.rstrip().split("\n"))
    return dumper.represent_scalar("tag:yaml.org,2002:str", lines, style="|")


_Dumper.add_representer(str, _text)
_Dumper.add_representer(
    Inline, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True)
)


def entry_text(entry: dict[str, Any]) -> str:
    return yaml.dump([entry], Dumper=_Dumper, sort_keys=False, width=WIDTH, allow_unicode=True)


def spec_text(entries: list[dict[str, Any]], notes: Iterable[str] = ()) -> str:
    """Keys with nothing to say are left out."""
    comments = "".join(f"# Note: {' '.join(note.split())}.\n" for note in notes)
    return comments + "\n".join(entry_text(_filled(entry)) for entry in entries)


def _filled(mapping: dict[str, Any]) -> dict[str, Any]:
    values = {key: _filled(value) if isinstance(value, dict) else value for key, value in mapping.items()}
    return {key: value for key, value in values.items() if value or key == "output"}


def cpp_literal(value: Any, kind: str) -> str:
    """A value of an attribute type, as C++."""
    if kind.endswith("[]"):
        return "{" + ", ".join(cpp_literal(item, kind[:-2]) for item in value) + "}"
    if kind == "str":
        return string_literal(value)
    if kind == "bool":
        return "true" if value else "false"
    if kind == "DataType":
        return f"DataType::{value.upper()}"
    if kind in ("float", "double"):
        if math.isinf(value):
            return f"{'-' * (value < 0)}std::numeric_limits<{kind}>::infinity()"
        return repr(float(value)) + "f" * (kind == "float")
    return str(value)
