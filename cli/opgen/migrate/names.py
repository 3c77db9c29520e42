"""Today's names for legacy ops and their arguments."""

import keyword
import re
from collections.abc import Container
from dataclasses import dataclass, field
from pathlib import Path

from opgen.cxx.edits import KEYWORDS
from opgen.spec.yamlfile import YamlFile, plain_data

MAX_NAME_LENGTH = 100

_RESERVED = KEYWORDS | set(keyword.kwlist) | {"config", "dev_ctx"}


def snake_case(name: str) -> str:
    """`ROIsLoD` becomes `rois_lod`. The result is a valid name in C++, in Python and for a file."""
    name = name.replace("LoD", "Lod").replace("ROIs", "Rois").replace("RoI", "Roi")
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name)
    name = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:MAX_NAME_LENGTH]
    return f"{name}_value" if name in _RESERVED else name if name[:1].isalpha() else f"arg_{name}".rstrip("_")


def unused_name(name: str, taken: Container[str], suffix: str) -> str:
    while name in taken:
        name = f"{name}_{suffix}"
    return name


@dataclass(frozen=True)
class Renames:
    """One op's entry in op_compat.yaml."""

    name: str
    arguments: dict[tuple[str, str], str] = field(default_factory=dict)  # (role, old name) -> new name


def read_renames(folder: Path) -> dict[str, Renames]:
    """The entries of the folder's op_compat.yaml by legacy name. Empty where there is no such file."""
    path = folder / "op_compat.yaml"
    if not path.is_file():
        return {}
    root = YamlFile(path).root
    entries = plain_data(root) if root else []
    found: dict[str, Renames] = {}
    for entry in entries if isinstance(entries, list) else ():
        names = re.findall(r"\w+", str(entry.get("op", ""))) if isinstance(entry, dict) else []
        if not names:
            continue
        renames = found.setdefault(names[-1], Renames(snake_case(names[0])))
        for role in ("input", "output", "attr"):
            mapping = entry.get(f"{role}s")
            for new, old in mapping.items() if isinstance(mapping, dict) else ():
                renames.arguments[role, str(old)] = snake_case(str(new))
    return found
