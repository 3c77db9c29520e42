"""Finds arguments and peers for timing any op that has a formula."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from opgen.diagnostics import OpgenError
from opgen.graph.analyse import Entry
from opgen.graph.bounds import numpy_dtype
from opgen.runtime.meta import FLOATS
from opgen.verify import bench
from opgen.verify.cases import Form, Search, Shape
from opgen.verify.runners import each
from opgen.verify.torch_formula import torch_formula

_ATTEMPTS = 20


def _arguments(entry: Entry, shape: Shape, dtype: str) -> dict[str, Any]:
    assert entry.formula is not None
    search, rng = Search(entry.formula, typical=True), np.random.default_rng(0)

    def filled(form: Form) -> Any:
        values = (
            rng.uniform(0.05, 0.95, form.shape) if form.dtype in FLOATS else rng.integers(0, 2, form.shape)
        )
        return np.asarray(values).astype(numpy_dtype(form.dtype))

    def made(value: Any) -> Any:
        return (
            filled(value)
            if isinstance(value, Form)
            else list(map(made, value))
            if isinstance(value, list)
            else value
        )

    for _ in range(_ATTEMPTS):
        forms, _ = search.find(shape, dtype)
        first = forms[entry.op.inputs[0].name] if forms and entry.op.inputs else Form(shape, dtype)
        if forms and first and (first[0] if isinstance(first, list) else first).shape == shape:
            return {name: made(value) for name, value in forms.items()}
    raise OpgenError(f"{entry.op.name}: found no valid {dtype} call on the shape {list(shape)}; try --shape")


def subject(
    entry: Entry, loaded: Mapping[str, Any], shape: Shape, dtype: str, peers: tuple[str, ...]
) -> bench.Subject:
    """A built-in of the same name is a peer if it takes the same arguments and gives the same results."""
    assert entry.formula is not None
    name, arguments = entry.op.name, _arguments(entry, shape, dtype)
    contenders = bench.our_contenders(loaded, name)
    formula = torch_formula(entry.formula, arguments, "cpu")
    builtin = getattr(torch.nn.functional, name, None) or getattr(torch, name, None)
    if "torch" in peers:
        contenders["torch formula"] = bench.Contender("torch", formula)
        contenders |= {"torch built-in": bench.Contender("torch", builtin)} if callable(builtin) else {}
    if "compile" in peers:
        contenders["torch.compile"] = bench.compiled(formula)
    if "paddle" in peers:
        import paddle

        if hasattr(paddle._C_ops, name):
            contenders["paddle built-in"] = bench.Contender("paddle", getattr(paddle._C_ops, name))
    owners = [o.name.removesuffix("_grad") for o in entry.backward.op.outputs] if entry.backward else []
    forward = entry.backward.op.forward if entry.backward else None
    graded = []
    for own, named in zip(entry.op.args, forward.args if forward else (), strict=False):
        dtypes: list[str] = []
        each(arguments[own.name], lambda x: dtypes.append(str(x.dtype)))  # noqa: B023
        graded += [own.name] * (named.name in owners and bool(dtypes) and dtypes[0] in FLOATS)
    taken = {arg.name for arg in entry.backward.op.args} if entry.backward else set()
    outputs = [f"{output.name}_grad" in taken for output in forward.outputs] if forward else []
    first = outputs.index(True) if True in outputs else 0
    random = any(node.op == "draw" for node in entry.formula.nodes())
    return bench.Subject(name, "x".join(map(str, shape)), dtype, arguments, contenders, graded, random, first)
