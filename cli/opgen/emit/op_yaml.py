"""The plain entries that Paddle's own build takes in ops.yaml and backward.yaml."""

import json
import re
from typing import Any

from opgen.emit.infermeta import function_name
from opgen.emit.signature import infer_meta_args, kernel_args
from opgen.graph.analyse import Entry
from opgen.spec.model import Op

_ORDER = ("op", "backward_op", "forward", "args", "output", "infer_meta", "kernel")
_PLAIN = re.compile(r"[A-Za-z_(](?:[ -9;-~]|:(?=[!-~]))*(?<! )")
_WORD = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SPECIAL = ("true", "false", "null", "yes", "no", "on", "off")


def _scalar(value: Any, pattern: re.Pattern[str] = _PLAIN) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_scalar(item, _WORD) for item in value)}]"
    if not isinstance(value, str):
        return json.dumps(value, default=str)
    if pattern.fullmatch(value) and " #" not in value and value.lower() not in _SPECIAL:
        return value
    # YAML has Python's escapes, and not JSON's pairs of surrogates.
    return '"' + value.encode("unicode_escape").decode().replace('"', '\\"') + '"'


def _signature(op: Op) -> dict[str, Any]:
    keys: dict[str, Any] = {"backward_op" if op.forward else "op": op.name}
    if op.forward:
        args = ", ".join(map(str, op.forward.args))
        keys["forward"] = f"{op.forward.name} ({args}) -> {', '.join(map(str, op.forward.outputs))}"
    keys |= {"args": f"({', '.join(map(str, op.args))})", "output": ", ".join(map(str, op.outputs)) or None}
    flags = {
        "optional": [a.name for a in op.args if a.optional] + [o.name for o in op.outputs if o.optional],
        "intermediate": [output.name for output in op.outputs if output.intermediate],
        "no_need_buffer": op.no_need_buffer,
    }
    return keys | {key: ", ".join(dict.fromkeys(names)) for key, names in flags.items() if names}


def entry_text(entry: Entry) -> str:
    op = entry.op
    keys = {key: value for key, value in op.paddle_keys.items() if value != {}}
    if op.kind != "declared" or "args" not in keys:
        keys |= _signature(op)
    if op.kernel and (op.kind != "declared" or op.backends):
        kernel = keys["kernel"] = {"func": op.kernel.func, **keys.get("kernel", {})}
        if kernel_args(op) != list(op.args):
            kernel.setdefault("param", [arg.name for arg in kernel_args(op)])
        if op.kernel.data_type:
            kernel["data_type"] = op.kernel.data_type
    if op.infer_meta and (entry.program or op.infer_meta.source):
        infer_meta = keys["infer_meta"] = {"func": "", **keys.get("infer_meta", {})} | {
            "func": function_name(entry)
        }
        # Without `param`, one of Paddle's generators passes all arguments and another the kernel's.
        if op.infer_meta.param or list(op.args) != kernel_args(op) or list(op.args) != infer_meta_args(op):
            infer_meta["param"] = [arg.name for arg in infer_meta_args(op)]
        else:
            infer_meta.pop("param", None)
    if entry.backward:
        keys["backward"] = entry.backward.op.name
    elif keys.get("backward") == "auto":
        del keys["backward"]
    lines = []
    for key in sorted(keys, key=lambda key: _ORDER.index(key) if key in _ORDER else len(_ORDER)):
        if isinstance(value := keys[key], dict):
            lines += [
                f"{key} :",
                *(f"  {_scalar(inner, _WORD)} : {_scalar(item)}" for inner, item in value.items()),
            ]
        else:
            lines.append(f"{key} : {_scalar(value)}")
    return "- " + "\n  ".join(lines) + "\n"
