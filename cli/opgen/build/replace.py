"""Puts generated kernels in the place of Paddle's own, where the two are known to take the same things.

Equal parameter types are not enough, since a gradient that takes `x` looks like one that takes `out`. So each
kernel is also compared with the description of its op that is compiled into the installed Paddle.
"""

import ctypes
import sys
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from opgen.build import jobs, toolchain
from opgen.build.cache import Cache, digest
from opgen.diagnostics import OpgenError
from opgen.graph.node import TENSOR, walk
from opgen.graph.primitives import POINTWISE
from opgen.spec.dtypes import DTYPES

if TYPE_CHECKING:
    from opgen.build.builder import Built
    from opgen.graph.analyse import Entry
    from opgen.graph.program import Program

# What is known of one kernel, as plain data, because it is stored with the built op.
Facts = dict[str, Any]


class Report(NamedTuple):
    """Each maps the name of an op or of a gradient to a reason."""

    replaced: dict[str, str]
    left: dict[str, str]


def _is_elementwise(program: "Program") -> bool:
    """Whether its one output reads each input only at the element being written, and so may overwrite any."""
    (first, *others), tensors = program.results, [node for node in program.nodes() if node.type == TENSOR]
    return (
        not others
        and first.node.type == TENSOR
        and all(
            node.shape is first.node.shape if node.op == "input" else node.op in POINTWISE for node in tensors
        )
    )


def _kernel_facts(entry: "Entry") -> Facts:
    op, program = entry.op, entry.formula
    # An XPU's kernel is never loaded.
    if program is None or op.kernel is None or any(b.source for b in op.backends if b.name != "xpu"):
        return {"name": op.name, "obstacle": "it is written by hand, so what it supports is not known"}
    obstacle = None
    if any(check.kind == "Unimplemented" for check in program.checks):
        obstacle = "part of its signature is not supported"
    elif any(arg.type == "DataType" for arg in op.attrs):
        obstacle = "Paddle's kernel takes dtypes, such as complex ones, that a formula cannot"
    outputs = [output.name for output in op.outputs]
    conditions = walk(check.condition for check in program.checks)
    return {
        "name": op.name,
        "obstacle": obstacle,
        "kernel": op.kernel.func,
        "params": list(op.kernel.param or (arg.name for arg in op.args)),
        "outputs": outputs,
        "intermediate": [output.name for output in op.outputs if output.intermediate],
        "reads": sorted(program.reads()),
        "may_alias": outputs if _is_elementwise(program) else [output for _, output in op.inplace],
        "random": any(node.op == "draw" for node in program.nodes()),
        # Paddle truncates a number that an integer tensor cannot hold, where a formula refuses it.
        "floats_only": any(node.op in ("fits", "is_exact") for node in conditions),
        "floats": sorted(f"{b.name} {d}" for b in op.backends for d in b.dtypes if DTYPES[d].kind == "float"),
    }


def facts(entry: "Entry") -> dict[str, Any]:
    gradient = entry.backward and _kernel_facts(entry.backward)
    return {"forward": _kernel_facts(entry), "gradient": gradient}


def _helper() -> jobs.Job:
    """Apart from the runtime, so that only those who replace kernels wait for it."""
    cxx, home = toolchain.compiler(), toolchain.paddle_folder()
    flags = (*toolchain.COMMON_FLAGS, "-O0", "-shared", f"-isystem{home / 'include'}", f"-L{home / 'libs'}")
    command = (*cxx, *flags, jobs.SOURCE, "-o", jobs.OUTPUT, "-lphi_core", "-lcommon", "-ldl")
    identity = digest(toolchain.identity(cxx), toolchain.framework_identity("paddle"))
    text = (files("opgen_templates") / "replace" / "replace.cc").read_text(encoding="utf-8")
    return jobs.Job("libopgen_replace", ".so", command, identity, "replace.cc", {"replace.cc": text})


class Installed:
    """The Paddle of this process."""

    def __init__(self) -> None:
        import paddle

        store, job = Cache(), _helper()
        for _, printed in jobs.run([job], store).values():
            raise OpgenError(f"replace_builtin does not work with this Paddle:\n{printed[-2000:]}")
        self._paddle = ctypes.CDLL(paddle.base.libpaddle.__file__)
        self._library = ctypes.CDLL(str(store.folder / job.name))
        self._library.opgen_describe.restype = self._library.opgen_libraries.restype = ctypes.c_char_p

    def describe(self, name: str) -> dict[str, list[str]] | None:
        """An op's names by kind (see replace.cc), with the outputs that its in-place form aliases."""
        found: dict[str, list[str]] = defaultdict(list)
        stem = "".join(word[:1].upper() + word[1:] for word in name.split("_"))
        for op_class in (f"{stem}_Op",) if name.endswith("_") else (f"{stem}Op", f"{stem}_Op"):
            symbol = f"_ZN6paddle7dialect{len(op_class)}{op_class}9GetOpInfoB5cxx11Ev"
            if (get_op_info := getattr(self._paddle, symbol, None)) is None:
                break
            known = bool(found)
            for line in self._library.opgen_describe(get_op_info).decode().splitlines():
                kind, _, value = line.partition(" ")
                if kind == "aliased" or not known:
                    found[kind].append(value)
        return found or None

    def libraries(self, kernel: str) -> set[str]:
        """The files that Paddle now runs a kernel from, for the float dtypes on the CPU."""
        return {
            Path(path).name for path in self._library.opgen_libraries(kernel.encode()).decode().splitlines()
        }

    def swap(self, ours: Facts, commit: bool) -> int:
        return int(self._library.opgen_replace(ours["kernel"].encode(), ours["floats_only"], commit))


_installed = cache(Installed)


def _obstacle(ours: Facts, paddle: Installed) -> str | None:
    """Why one kernel cannot stand in for Paddle's."""
    theirs = paddle.describe(ours["name"])
    if theirs is None or theirs["kernel"] == [""]:
        return "Paddle has no such kernel"
    if ours["obstacle"]:
        return str(ours["obstacle"])
    if theirs["kernel"] != [ours["kernel"]]:
        return f"Paddle's kernel is named `{theirs['kernel'][0]}`"
    if theirs["param"] != ours["params"]:
        return f"Paddle's kernel takes ({', '.join(theirs['param'])})"
    if theirs["output"] != ours["outputs"]:
        return f"Paddle's kernel gives ({', '.join(theirs['output'])})"
    if lost := set(theirs["unread"]) & set(ours["reads"]):
        return f"Paddle does not keep the elements of `{min(lost)}`"
    if shared := set(theirs["aliased"]) - set(ours["may_alias"]):
        return f"Paddle writes `{min(shared)}` over an input, and the spec has no `inplace` for that"
    if (count := paddle.swap(ours, commit=False)) <= 0:
        return "Paddle's parameters have other types" if count else "Paddle has no kernel for this device"
    return None


def _broken_convention(forward: Facts, gradient: Facts | None, paddle: Installed) -> str | None:
    """Why kernels that depend on each other's inner workings cannot all be replaced."""
    name = forward["name"].rstrip("_")
    theirs, their_gradient = paddle.describe(forward["name"]), paddle.describe(f"{name}_grad")
    if theirs is None or their_gradient is None:
        return None
    hidden = {*forward["intermediate"], *theirs["intermediate"]} & set(their_gradient["param"])
    if not hidden and not forward["random"]:
        return None
    shared = f"`{min(hidden)}`" if hidden else "its random numbers"
    if gradient is None or _obstacle(gradient, paddle) or gradient["floats"] != forward["floats"]:
        return f"it shares {shared} with Paddle's gradient, which stays"
    if paddle.describe(f"{name}_double_grad"):
        return f"it shares {shared} with Paddle's second derivative, which stays"
    return None


def replace_builtins(ops: Iterable["Built"]) -> Report:
    """Swaps the kernels of ops that are loaded, for the rest of the process."""
    paddle, report = _installed(), Report({}, {})
    for op in ops:
        forward, gradient = op.facts["forward"], op.facts["gradient"]
        reason = _obstacle(forward, paddle) or _broken_convention(forward, gradient, paddle)
        reasons = [(forward, reason)]
        if gradient:
            # A gradient relies on the checks that its own forward kernel has made.
            reasons.append((gradient, _obstacle(gradient, paddle) or (reason and f"`{op.name}` is left")))
        for ours, why_not in reasons:
            if why_not:
                report.left[ours["name"]] = why_not
            else:
                count, source = (
                    paddle.swap(ours, commit=True),
                    ", ".join(sorted(paddle.libraries(ours["kernel"]))),
                )
                report.replaced[ours["name"]] = (
                    f"{count} kernels have Paddle's signature; floats run in {source}"
                )
    _announce(", ".join(report.replaced), ", ".join(report.left))
    return report


@cache
def _announce(replaced: str, left: str) -> None:
    print(f"opgen: replaced Paddle's kernels for {replaced or 'no op'}", file=sys.stderr)
    if left:
        print(f"opgen: left {left}; `ops.left` says why", file=sys.stderr)
