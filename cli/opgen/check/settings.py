"""Which rules run: `[tool.opgen]` in pyproject.toml, and the command line over it."""

import sys
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from opgen.check.catalogue import RULES, rule_named
from opgen.diagnostics import OpgenError, suggest

_KEYS = ("select", "extend-select", "ignore")


class Selection(NamedTuple):
    """Lists of codes, in which `*` stands for any text."""

    select: Sequence[str] = ()  # in place of the default rules
    extend_select: Sequence[str] = ()
    ignore: Sequence[str] = ()


def _table(file: Path) -> dict[str, Any] | None:
    data = file.read_bytes() if file.is_file() else b""
    if b"tool.opgen" not in data and b"[tool]" not in data:
        return None
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        tool = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    except (ValueError, RecursionError) as error:
        raise OpgenError(f"{file}: {error}") from None
    table = tool.get("opgen") if isinstance(tool, dict) else None
    return table if isinstance(table, dict) else None


def read_selection(starts: Iterable[Path]) -> Selection:
    """From the nearest `[tool.opgen]` at or above one of the paths."""
    for folder in (folder for start in starts for folder in (start.resolve(), *start.resolve().parents)):
        file = folder / "pyproject.toml"
        if (table := _table(file)) is None:
            continue
        for key, value in table.items():
            if key not in _KEYS:
                raise OpgenError(f"{file}: [tool.opgen] has no key `{key}`; {suggest(key, _KEYS, 'keys')}")
            if not isinstance(value, list) or not all(isinstance(code, str) for code in value):
                raise OpgenError(f'{file}: `{key}` must be a list of codes, such as ["grad-dtype", "xpu-*"]')
            try:
                _matching(value)
            except OpgenError as error:
                raise OpgenError(f"{file}: {error}") from None
        return Selection(*(table.get(key, ()) for key in _KEYS))
    return Selection()


def _matching(patterns: Iterable[str]) -> set[str]:
    codes = set()
    for pattern in patterns:
        matches = {code for code in RULES if fnmatchcase(code, pattern)}
        if not matches:
            rule_named(pattern)
        codes |= matches
    return codes


def enabled_codes(*selections: Selection, noisy: bool = False) -> set[str]:
    """Later selections win over earlier ones."""
    codes = {code for code, rule in RULES.items() if noisy or rule.level != "noisy"}
    for select, extend_select, ignore in selections:
        codes = ((_matching(select) if select else codes) | _matching(extend_select)) - _matching(ignore)
    return codes
