"""Ops as plain data, in the shape that `opgen list --format json` promises."""

import math
from typing import Any

from opgen.spec.defaults import default_value
from opgen.spec.model import Arg, Op, Output


def _json_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_json_value(item) for item in value]
    # JSON has no infinity and no NaN.
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _named(item: Arg | Output, **more: Any) -> dict[str, Any]:
    legacy = {} if item.legacy_name is None else {"legacy_name": item.legacy_name}
    return {"name": item.name, "type": item.type, **more, **legacy}


def backward_name(op: Op) -> str | None:
    if op.backward is None:
        return None
    return f"{op.name.removesuffix('_')}_grad" if op.backward.value == "auto" else op.backward.value


def summarise(op: Op) -> dict[str, Any]:
    return {
        "name": op.name,
        **({} if op.legacy_name is None else {"legacy_name": op.legacy_name}),
        "kind": op.kind,
        "inputs": [_named(arg, optional=arg.optional) for arg in op.inputs],
        "attrs": [
            _named(arg) if arg.default is None else _named(arg, default=_json_value(default_value(arg)))
            for arg in op.attrs
        ],
        "outputs": [_named(out, optional=out.optional, intermediate=out.intermediate) for out in op.outputs],
        "backward": backward_name(op),
        "dtypes": {backend.name: list(backend.dtypes) for backend in op.backends},
    }
