"""Static programs, saved models, composite rules and the pass that applies them."""

import re

import numpy as np
import paddle
import pytest

import opgen
from compiler.making import FIVE, SPECS
from ship import tools

OPS = None


class Model(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.bias = self.create_parameter([3])

    def forward(self, x):
        y = OPS.fused_elemwise_activation(x, self.bias, ["tanh", "elementwise_add"])
        y = OPS.dropout(y, None, 0.5, False, "upscale_in_train", 3, True)
        total = OPS.gumbel_softmax(y, 1.0, True).sum(-1, keepdim=True)  # always 1
        return y * total + OPS.full_like(x, 2) + OPS.uniform([3], "float32", 0, 1, 5)


@pytest.fixture(autouse=True)
def _loaded(five_in_paddle):
    globals()["OPS"] = five_in_paddle


def step(model, rows):
    x = paddle.to_tensor(
        np.random.default_rng(rows).standard_normal((rows, 3), np.float32), stop_gradient=False
    )
    (out := model(x)).sum().backward()
    return np.stack([out.numpy(), x.grad.numpy()])


@pytest.mark.parametrize("full_graph", [True, False])
def test_to_static_with_unknown_extents(full_graph):
    model = Model()
    wanted = [step(model, rows) for rows in (1, 6)]
    spec = [paddle.static.InputSpec([-1, 3])] if full_graph else None
    static = paddle.jit.to_static(model, input_spec=spec, full_graph=full_graph)
    for rows, expected in zip((1, 6), wanted, strict=True):
        assert np.allclose(step(static, rows), expected, atol=1e-5)


def test_a_saved_model_runs_in_another_process(tmp_path):
    model = Model()
    wanted = model(paddle.ones([4, 3])).tolist()
    paddle.jit.save(model, str(tmp_path / "model"), input_spec=[paddle.static.InputSpec([-1, 3])])
    tools.python(f"""
        import numpy, opgen, paddle
        opgen.load({str(SPECS)!r}, "paddle", ops={FIVE})
        model = paddle.jit.load({str(tmp_path / "model")!r})
        assert numpy.allclose(model(paddle.ones([4, 3])).numpy(), {wanted})
    """)


def static(build, feed, decompose=False):
    """The result, and the names of the program's ops."""
    program = paddle.static.Program()
    with paddle.base.framework._dygraph_guard(None), paddle.static.program_guard(program):
        out = build(*(paddle.static.data(name, [-1] * x.ndim, str(x.dtype)) for name, x in feed.items())) * 1
        replaced = opgen.decompose(program) if decompose else []
        (result,) = paddle.static.Executor().run(program, feed, [out])
    return result, replaced, [op.name() for op in program.global_block().ops]


def test_a_static_program_reports_a_wrong_axis():
    with pytest.raises(ValueError, match=r"gumbel_softmax.*axis"):
        static(lambda x: OPS.gumbel_softmax(x, axis=5), {"x": np.ones((2, 3), np.float32)})


@pytest.mark.parametrize("y_shape", [(4, 3), (1, 3)])
def test_decomposing_keeps_the_results_with_unknown_extents(y_shape):
    def build(x, y):
        out = OPS.fused_elemwise_activation(x, y, ["elementwise_mul", "gelu"])
        out = OPS.dropout(out, None, 0.25, True, "downgrade_in_infer", 0, False)
        return out * OPS.gumbel_softmax(x, 0.5, True).sum(-1, keepdim=True) + OPS.full_like(x, 2)

    rng = np.random.default_rng(0)
    feed = {"x": rng.standard_normal((4, 3), np.float32), "y": rng.standard_normal(y_shape, np.float32)}
    wanted, _, before = static(build, feed)
    found, replaced, after = static(build, feed, decompose=True)
    assert replaced == ["fused_elemwise_activation", "dropout", "gumbel_softmax", "full_like"]
    assert sum("opgen" in name for name in before) == 4 and not any("opgen" in name for name in after)
    assert np.allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize(
    "name", ["dropout", *(pytest.param(n, marks=pytest.mark.exhaustive) for n in FIVE[1:])]
)
def test_both_rules_agree_with_the_kernel(name):
    result = tools.opgen("test", SPECS, "--op", name, "--target", "paddle", "--dtype", "float32")
    assert result.exit_code == 0, result.output
    assert re.search(r"C\+\+ rule [1-9]", result.output) and re.search(r"Python rule [1-9]", result.output)


def test_the_rules_of_dropout_issue_the_same_primitives_in_order():
    # At this level Paddle logs each op that its C++ API runs, whoever calls it.
    result = tools.python(
        f"""
        import os, paddle
        from pathlib import Path
        from opgen.build.builder import build
        from opgen.build.load import load_paddle
        from opgen.build.recipes import Options
        from opgen.runtime.paddle_ops import COMPOSITE

        built = build([Path({str(SPECS)!r})], Options("paddle", "cpu", None, ()), ["dropout"], rules=True)
        op = load_paddle(built)["dropout"][2]
        for dtype in ("float32", "float16"):
            x = paddle.ones([2, 3], dtype)
            for p, is_test, mode in [(0.5, False, "upscale_in_train"), (1.0, False, "upscale_in_train"),
                                     (0.5, False, "downgrade_in_infer"), (0.5, True, "downgrade_in_infer")]:
                args = x, None, p, is_test, mode, 3, True
                for run in (lambda: op.call(COMPOSITE, args), lambda: op.rule()(*args)):
                    os.write(2, b"\\nBEGIN\\n"), run(), os.write(2, b"\\nEND\\n")
        """,
        env={"GLOG_vmodule": "api=6"},
    )
    runs = [
        re.findall(r"(\w+) API kernel key", run) for run in re.findall("BEGIN(.*?)END", result.stderr, re.S)
    ]
    assert len(runs) == 16 and all(runs) and "uniform" in runs[0]
    assert runs[::2] == runs[1::2]
