"""The faults that hand-written kernels are known for, each on a formula that takes no care to avoid it."""

import math

import numpy as np
import paddle
import pytest
import torch
from numpy import inf, nan

from compiler.making import make, spec
from ship import tools

SHIFT = "shifted = x - stop_gradient(max(x, -1, keepdim=True))\n"
LOG_SOFTMAX = SHIFT + "out = shifted - log(sum(exp(shifted), -1, keepdim=True))"
SOFTMAX = SHIFT + "out = exp(shifted) / sum(exp(shifted), -1, keepdim=True)"
PRODUCT = {"compute": "out = x * y", "args": "(Tensor x, Tensor y)", "backward": "auto"}


def floats(values):
    return torch.tensor(values, dtype=torch.float32, requires_grad=True)


def same(found, wanted, tolerance=0):
    np.testing.assert_allclose(found.detach().double().numpy(), wanted, atol=tolerance)


@pytest.fixture(scope="module")
def softmax():
    return make(SOFTMAX, dtypes=["bfloat16", "float32"], backward="auto")


def test_no_hidden_clamp():
    same(make(LOG_SOFTMAX)(floats([[-1, -inf], [0, -200]])), [[0, -inf], [0, -200]])


def test_no_manufactured_nan():
    logaddexp = make("m = maximum(x, y)\nout = m + log(exp(x - m) + exp(y - m))", "(Tensor x, Tensor y)")
    same(
        logaddexp(floats([inf, -inf, inf, 0]), floats([inf, -inf, -inf, 0])),
        [inf, -inf, inf, math.log(2)],
        1e-6,
    )


def test_nan_is_passed_on():
    op = make("out = stack([maximum(x, 0), minimum(0, x), clip(x, 0, 1), x * 0 + max(x), x * 0 + min(x)])")
    same(op(floats([nan, -1, 2])), [[nan, 0, 2], [nan, -1, 0], [nan, 0, 1], [nan] * 3, [nan] * 3])


def test_no_cancellation():
    norm = make("centred = x - mean(x)\nout = centred * rsqrt(mean(centred * centred) + 1e-5)")
    same(norm(floats([40000, 40001, 40002, 40003])), [-1.3416, -0.4472, 0.4472, 1.3416], 1e-4)


def test_gradients_stay_finite_where_the_answer_is():
    x = floats([-200, -90, 90, 200])
    make("out = x * sigmoid(x) + tanh(x)", backward="auto")(x).sum().backward()
    same(x.grad, [0, 0, 1, 1], 1e-6)


def test_narrow_floats_are_summed_wide(softmax):
    same(softmax(torch.zeros(512, dtype=torch.bfloat16)), np.full(512, 1 / 512))


def test_a_scalar_keeps_every_bit(five, five_in_paddle):
    for value in (2**63 - 1, -(2**63), 2**53 + 1):
        assert five.full_like(np.zeros(1, np.int64), value).tolist() == [value]
        assert five_in_paddle.full_like(paddle.zeros([1], "int64"), value).tolist() == [value]


def test_nothing_leaks_from_the_untaken_branch():
    x = floats([-1, -4, 0, 4])
    make("out = where(x > 0, sqrt(x), x)", backward="auto")(x).sum().backward()
    same(x.grad, [1, 1, 1, 0.25])


def test_an_unknown_extent_may_be_one():
    op = make(**PRODUCT, target="paddle")

    def product(x, y):
        return op(x, y)

    static = paddle.jit.to_static(product, [paddle.static.InputSpec([-1, 3])] * 2, full_graph=True)
    x = paddle.to_tensor([[1.0, 2, 3]], stop_gradient=False)
    static(x, paddle.to_tensor([[1.0, 1, 1], [2, 2, 2]])).sum().backward()
    assert x.grad.tolist() == [[3, 3, 3]]


def test_the_interval_is_open_after_rounding(five):
    drawn = five.uniform([100_000], torch.bfloat16, 0, 1, 1)
    assert 0.99 < drawn.max() < 1
    assert np.isfinite(five.gumbel_softmax(np.zeros((1 << 20, 16), np.float32))).all()


def test_calls_move_the_generator_on(five):
    def draw():
        return five.dropout(torch.ones(64), None, 0.5, False, "upscale_in_train", 0, False).tolist()

    torch.manual_seed(0)
    first, second = draw(), draw()
    torch.manual_seed(0)
    assert draw() == first != second


def test_backward_reuses_the_draw():
    x = floats([1.0] * 64)
    (out := make("out = x * uniform(x.shape, float32)", backward="auto")(x)).sum().backward()
    same(x.grad, out.detach().numpy())


def test_rank_zero(softmax):
    (out := softmax(x := floats(3))).backward()
    assert (out.shape, out.item(), x.grad.item()) == ((), 1, 0)


def test_an_empty_input_still_fills_other_gradients():
    y = floats([5])
    make(**PRODUCT)(torch.ones(3, 0, requires_grad=True), y).sum().backward()
    same(y.grad, [0])


@pytest.mark.exhaustive
def test_more_than_two_billion_elements():
    out = make(LOG_SOFTMAX, dtypes=["bfloat16"])(
        torch.zeros((), dtype=torch.bfloat16).expand(4, 4096, 133120)
    )
    assert out.numel() > 2**31
    same(torch.stack(out.aminmax()), [-11.799] * 2, 0.04)


def test_strides_are_honoured():
    gradient = make("out = y * (g - sum(g * y, -1, keepdim=True))", "(Tensor y, Tensor g)")
    y = torch.tensor([[0.5, 0.5, 9, 9], [0.25, 0.75, 9, 9]])[:, :2]
    same(gradient(y, torch.tensor([1.0, 0]).expand(2, 2)), [[0.25, -0.25], [0.1875, -0.1875]])


@pytest.mark.exhaustive
def test_every_definition_agrees():
    name, path = spec(LOG_SOFTMAX, name="one_definition")
    tools.python(f"""
        import numpy as np
        from pathlib import Path
        from opgen.build.builder import build
        from opgen.build.recipes import Options
        from opgen.verify.paddle_runner import PaddleRunner

        result = build([Path({str(path)!r})], Options("paddle", "cpu", None, ()), [{name!r}], rules=True)
        runner, args = PaddleRunner(result, result.ops[0], "cpu"), [np.array([0, -200], np.float32)]
        for (out,) in (runner.run(0, args), runner.cpp_rule(args), runner.python_rule(args)[0]):
            assert out.tolist() == [0, -200] and out.dtype == np.float32
    """)


def test_an_attribute_past_its_bound_is_refused(five):
    with pytest.raises(ValueError, match="temperature"):
        five.gumbel_softmax(floats([1, 2]), 0)


def test_the_identity_builds_and_loads():
    assert make("out = x", target="paddle")(paddle.ones([1])).tolist() == [1]
