import json
import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest

from library.compare import ROOT
from opgen.build import replace
from opgen.graph.analyse import analyse
from opgen.spec.load import load_specs

KERNEL = "kernel: {dtypes: [float32]}"
NORM = "(Tensor x, Tensor scale, Tensor bias, float epsilon, int begin_norm_axis)"


def python(code):
    """Replacing is for good, so it takes a process."""
    paths = os.pathsep.join(filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-c", textwrap.dedent(code)]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": paths})
    assert result.returncode == 0, result.stderr[-6000:]
    return result


def test_paddle_runs_what_is_replaced_and_nothing_else(tmp_path):
    # The formulas are not Paddle's, so a result shows whose kernel ran.
    (tmp_path / "ops.yaml").write_text(f"""
- op: softsign
  args: (Tensor x)
  output: Tensor(out)
  {KERNEL}
  compute: out = x * x
  backward: auto
- op: relu
  args: (Tensor x)
  output: Tensor(out)
  {KERNEL}
  compute: out = x * x * x
  backward: auto
- op: elu
  args: (Tensor x, double alpha)
  output: Tensor(out)
  {KERNEL}
  compute: out = x * alpha
""")
    result = python(f"""
        import opgen, paddle, paddle.nn.functional as F

        def run(function, dtype="float32"):
            x = paddle.to_tensor([3.0], dtype, stop_gradient=False)
            (out := function(x)).backward()
            return out.item(), x.grad.item()

        assert opgen.load({str(tmp_path)!r}, "paddle").replaced == {{}}
        assert run(F.softsign) == (0.75, 0.0625)
        for _ in range(2):
            ops = opgen.load({str(tmp_path)!r}, "paddle", replace_builtin=True)
        assert sorted(ops.replaced) == ["relu", "softsign", "softsign_grad"], ops.left
        assert ops.left == {{
            "relu_grad": "Paddle's kernel takes (out, out_grad)",
            "elu": "Paddle's parameters have other types",
        }}
        assert run(F.softsign) == (9, 6)
        assert run(F.softsign, "float64") == (0.75, 0.0625)
        assert run(F.relu) == (27, 1)
        assert run(lambda x: F.elu(x, 2)) == (3, 1)
    """)
    assert result.stderr.count("opgen: replaced Paddle's kernels for relu, softsign, softsign_grad") == 1


@pytest.mark.parametrize(
    ("name", "args", "compute", "rest", "reasons"),
    [
        ("mine", "(Tensor x)", "out = x", "", {"mine": "no such kernel"}),
        ("hardshrink", "(Tensor x, float threshold)", "out = x", "", {"hardshrink": "named `hard_shrink`"}),
        (
            "hardtanh",
            "(Tensor x, float t_max, float t_min)",
            "out = x",
            "",
            {"hardtanh": "(x, t_min, t_max)"},
        ),
        ("cast", "(Tensor x, DataType dtype)", "out = cast(x, dtype)", "", {"cast": "complex"}),
        (
            "gelu",
            "(Tensor x, bool approximate)",
            "if approximate: raise NotImplementedError('no')\nout = x * x",
            "backward: auto",
            {"gelu": "not supported"},
        ),
        (
            "softmax",
            "(Tensor x, int axis)",
            "out = x - sum(x, axis, keepdim=True)",
            "",
            {"softmax": "writes `out` over an input"},
        ),
        (
            "where",
            "(Tensor condition, Tensor x, Tensor y)",
            "out = where(condition, x * y, y)",
            "backward: auto, inplace: (x -> out)",
            {"where_grad": "does not keep the elements of `x`"},
        ),
        (
            "gumbel_softmax",
            "(Tensor x, float temperature, bool hard, int axis)",
            "out = x + uniform(x.shape, x.dtype)",
            "backward: auto",
            {"gumbel_softmax": "shares its random numbers"},
        ),
        (
            "layer_norm",
            NORM,
            "out = x * x\nmean = variance = x.sum(1)",
            "output: 'Tensor(out), Tensor(mean), Tensor(variance)', backward: auto, optional: 'scale, bias'",
            {"layer_norm": "shares `mean`"},
        ),
    ],
)
def test_reasons_to_leave_a_kernel(tmp_path, monkeypatch, name, args, compute, rest, reasons):
    keys = [f"op: {name}", f"args: {json.dumps(args)}", f"compute: {json.dumps(compute)}", KERNEL, rest]
    keys += ["output: Tensor(out)"] * ("output" not in rest)
    (tmp_path / "op.yaml").write_text(f"- {{{', '.join(filter(None, keys))}}}\n")
    (entry,) = analyse(load_specs([tmp_path])).entries
    # Paddle's real descriptions, but nothing is compiled or swapped.
    swapped = []
    monkeypatch.setattr(
        replace.Installed, "swap", lambda _, ours, commit: swapped.extend([ours["name"]] * commit) or 1
    )
    report = replace.replace_builtins([SimpleNamespace(name=name, facts=replace.facts(entry))])
    for left, reason in reasons.items():
        assert reason in report.left[left]
    assert swapped == ([] if name in reasons else [name])


@pytest.mark.exhaustive
def test_every_replaced_kernel_gives_what_paddle_gave():
    python("from library.replacing import check_library; check_library()")


@pytest.mark.exhaustive
def test_a_transformer_block_trains_to_the_same_losses():
    print(python("from library.replacing import check_transformer; check_transformer()").stdout)
