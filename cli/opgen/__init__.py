"""One YAML spec for each PaddlePaddle operator: generate it, check it, load it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opgen.build.load import decompose, load
    from opgen.diagnostics import OpgenError, SpecError

__all__ = ["OpgenError", "SpecError", "decompose", "load"]

_HOMES = {
    "load": "build.load",
    "decompose": "build.load",
    "OpgenError": "diagnostics",
    "SpecError": "diagnostics",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the commands start quickly.
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module 'opgen' has no attribute {name!r}")
    return getattr(import_module(f"opgen.{_HOMES[name]}"), name)
