"""The five seed ops inside Paddle, and on NumPy arrays and PyTorch tensors."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
import torch
from scipy import special, stats

from compiler.making import FIVE, SPECS
from opgen.graph import philox
from ship.tools import python

FLOATS = ["float16", "bfloat16", "float32", "float64"]
TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-5, "float64": 1e-11}
UNARY = {
    "scale": lambda t: t * 0.5,
    "relu": torch.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "gelu": lambda t: torch.nn.functional.gelu(t, approximate="tanh"),
}
BINARY = {"elementwise_add": torch.add, "elementwise_mul": torch.mul}
PAIRS = [pair for u in UNARY for b in BINARY for pair in ([u, b], [b, u])]


def leaf(values, dtype="float32"):
    x = paddle.to_tensor(np.asarray(values, np.float64)).astype(dtype)
    x.stop_gradient = False
    return x


def wide(x):
    return x.astype("float64").numpy()


def dropped(ops, x, p=0.5, is_test=False, mode="upscale_in_train", seed=None, **keywords):
    return ops.dropout(
        x, keywords.pop("tensor", None), p, is_test, mode, seed or 0, seed is not None, **keywords
    )


def test_our_kernels_are_in_the_registry_and_are_the_ones_that_run(five_in_paddle):
    kernels = paddle.base.core._get_registered_phi_kernels()
    assert all(f"opgen_{name}" in kernels for name in FIVE)
    x = paddle.ones([4, 25])
    draws = philox.draws(7, 0, 100, "float32").reshape(4, 25)
    assert np.array_equal(dropped(five_in_paddle, x, seed=7).numpy(), 2.0 * (draws >= 0.5))
    assert np.allclose(five_in_paddle.uniform([4, 25], "float32", 0, 1, 7).numpy(), draws, atol=1e-6)
    paddle.seed(7)
    wanted = special.softmax(-np.log(-np.log(draws)), -1)
    assert np.allclose(five_in_paddle.gumbel_softmax(x).numpy(), wanted, atol=1e-5)
    # Paddle's own kernel refuses float16.
    half = x.astype("float16")
    assert (
        five_in_paddle.fused_elemwise_activation(half, half, ["relu", "elementwise_add"]).numpy().max() == 2
    )
    with pytest.raises(RuntimeError):
        paddle._legacy_C_ops.fused_elemwise_activation(
            half, half, "functor_list", ["relu", "elementwise_add"]
        )
    # And its own refuses a value that rounds to infinity.
    assert np.isinf(five_in_paddle.full_like(half, 1e6).numpy()).all()
    with pytest.raises(ValueError, match="out of range"):
        paddle.full_like(half, 1e6)


def test_loading_leaves_the_built_in_kernels(five_in_paddle):
    python(f"""
        import opgen, paddle, paddle.nn.functional as F

        def draws():
            paddle.seed(3)
            x = paddle.ones([64])
            return [t.tolist() for t in (F.dropout(x), F.gumbel_softmax(x), paddle.uniform([64]))]

        before = draws()
        opgen.load({str(SPECS)!r}, "paddle", ops={FIVE})
        assert draws() == before
    """)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("mode", ["upscale_in_train", "downgrade_in_infer"])
def test_dropout_and_its_gradient(five_in_paddle, dtype, mode):
    x = leaf(np.full(40_000, 3), dtype)
    out, mask = dropped(five_in_paddle, x, 0.25, mode=mode, seed=1, intermediate=True)
    out.sum().backward()
    kept, scale = mask.numpy(), 4 / 3 if mode == "upscale_in_train" else 1
    assert mask.dtype == paddle.uint8 and stats.binomtest(int(kept.sum()), kept.size, 0.75).pvalue > 1e-3
    assert abs(np.corrcoef(kept[1:], kept[:-1])[0, 1]) < 0.02
    assert np.allclose(wide(out), 3 * scale * kept, rtol=TOLERANCES[dtype])
    assert np.allclose(wide(x.grad), scale * kept, rtol=TOLERANCES[dtype])


@pytest.mark.parametrize("mode", ["upscale_in_train", "downscale_in_infer"])
@pytest.mark.parametrize(("p", "is_test"), [(0.0, False), (1.0, False), (0.3, True), (1.0, True)])
def test_dropout_agrees_with_paddle_where_nothing_is_drawn(five_in_paddle, mode, p, is_test):
    x = paddle.randn([5, 7])
    wanted = paddle._C_ops.dropout(x, None, p, is_test, mode, 0, False)
    assert np.allclose(dropped(five_in_paddle, x, p, is_test, mode).numpy(), wanted.numpy())


def test_a_seed_tensor_is_a_fixed_seed(five_in_paddle):
    x, seed = paddle.ones([200]), paddle.to_tensor([11], "int32")
    assert dropped(five_in_paddle, x, tensor=seed).tolist() == dropped(five_in_paddle, x, seed=11).tolist()


def test_draws_move_on_repeat_under_a_seed_and_ignore_the_thread_count(five_in_paddle):
    x, ops = paddle.ones([300, 1000]), five_in_paddle

    def draws():
        return [dropped(ops, x), ops.gumbel_softmax(x), ops.uniform(x.shape, "float32", 0, 1, 0)]

    runs = []
    for threads in (3, 1):
        paddle.base.core.set_num_threads(threads)
        paddle.seed(5)
        runs.append((draws(), draws()))
    for first, second, again in zip(*runs[0], runs[1][0], strict=True):
        assert np.array_equal(first.numpy(), again.numpy())
        assert not np.array_equal(first.numpy(), second.numpy())


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform_is_uniform_and_never_draws_its_upper_bound(five_in_paddle, dtype):
    drawn = wide(five_in_paddle.uniform([100_000], dtype, 0, 1, 2))
    assert drawn.min() >= 0 and drawn.max() < 1
    assert stats.kstest(drawn, "uniform").statistic < 0.01


@pytest.mark.parametrize("axis", [0, 1])
def test_hard_gumbel_samples_follow_the_logits(five_in_paddle, axis):
    chances = np.array([0.1, 0.2, 0.3, 0.4])
    logits = np.moveaxis(np.tile(np.log(chances), (20_000, 1)), 1, axis).copy()
    paddle.seed(0)
    sample = five_in_paddle.gumbel_softmax(paddle.to_tensor(logits), 0.7, True, axis).numpy()
    assert set(np.unique(sample)) == {0, 1} and (sample.sum(axis) == 1).all()
    assert stats.chisquare(sample.sum(1 - axis), chances * 20_000).pvalue > 1e-3


def test_soft_gumbel_samples_are_distributed_as_paddles(five_in_paddle):
    x = paddle.to_tensor(np.tile([0.0, 1.0, -1.0], (20_000, 1)))
    paddle.seed(1)
    ours, theirs = five_in_paddle.gumbel_softmax(x, 0.5), F.gumbel_softmax(x, 0.5)
    assert stats.ks_2samp(ours.numpy()[:, 0], theirs.numpy()[:, 0]).statistic < 0.025


@pytest.mark.parametrize("hard", [False, True])
def test_gumbel_gradient_is_that_of_the_soft_sample(five_in_paddle, hard):
    values, weights, direction = np.random.default_rng(0).standard_normal((3, 4, 5))

    def loss(x, hard):
        paddle.seed(9)
        return (five_in_paddle.gumbel_softmax(x, 0.6, hard, 0) * paddle.to_tensor(weights)).sum()

    loss(x := leaf(values, "float64"), hard).backward()
    ahead, behind = (loss(leaf(values + h * direction, "float64"), False).item() for h in (1e-6, -1e-6))
    assert (x.grad.numpy() * direction).sum() == pytest.approx((ahead - behind) / 2e-6, rel=1e-6)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float16", "float32", "float64"])
def test_full_like_agrees_with_paddle(five_in_paddle, dtype):
    x = paddle.ones([2, 3], dtype)
    for given in (None, "int16"):
        ours, theirs = five_in_paddle.full_like(x, 1, given), paddle.full_like(x, 1, given)
        assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist())


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("pair", PAIRS, ids="-".join)
def test_fused_activation_agrees_with_torch(five_in_paddle, pair, saved, dtype):
    rng = np.random.default_rng(0)
    x, y = leaf(rng.standard_normal((2, 3, 4)), dtype), leaf(rng.standard_normal(3), dtype)
    out, inner = five_in_paddle.fused_elemwise_activation(x, y, pair, 1, 0.5, saved, intermediate=True)
    out.sum().backward()
    a, b = (torch.tensor(wide(t.detach()), requires_grad=True) for t in (x, y))
    if pair[0] in BINARY:
        wanted = BINARY[pair[0]](a, (between := UNARY[pair[1]](b))[:, None])
    else:
        wanted = UNARY[pair[0]](between := BINARY[pair[1]](a, b[:, None]))
    wanted.sum().backward()
    assert (inner is None) != saved
    for ours, theirs in [(out, wanted), (x.grad, a.grad), (y.grad, b.grad), *[(inner, between)] * saved]:
        assert np.allclose(wide(ours), theirs.detach(), rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype])


@pytest.mark.parametrize(
    "pair", [["relu", "elementwise_add"], ["elementwise_mul", "tanh"], ["gelu", "elementwise_add"]]
)
def test_fused_activation_agrees_with_paddle(five_in_paddle, pair):
    x, y = paddle.randn([6, 5]), paddle.randn([6, 5])
    wanted = paddle._legacy_C_ops.fused_elemwise_activation(x, y, "functor_list", pair)[0]
    assert np.allclose(
        five_in_paddle.fused_elemwise_activation(x, y, pair).numpy(), wanted.numpy(), atol=1e-5
    )


def test_a_repeated_call_is_told_from_one_that_only_looks_alike(five_in_paddle):
    ops, x = five_in_paddle, paddle.ones([2])
    for _ in range(2):
        values = [
            ops.full_like(x, value).tolist()[0] for value in (0.0, -0.0, np.float32(1), np.int32(1065353216))
        ]
        assert list(map(str, values)) == ["0.0", "-0.0", "1.0", "1065353216.0"]
        assert ops.gumbel_softmax(x, 1.0, False, 0).stop_gradient
        assert not ops.gumbel_softmax(leaf([1, 2]), 1.0, False, 0).stop_gradient
        with pytest.raises(TypeError, match="axis"):
            ops.gumbel_softmax(x, 1.0, False, 0.0)
        with pytest.raises(TypeError, match="`x`"):
            ops.gumbel_softmax(np.ones(2), 1.0, False, 0)


def test_all_three_frameworks_draw_the_same_from_one_seed(five, five_in_paddle):
    x = np.arange(50, dtype=np.float32)
    wanted = dropped(five_in_paddle, paddle.to_tensor(x), seed=4).tolist()
    assert dropped(five, x, seed=4).tolist() == dropped(five, torch.tensor(x), seed=4).tolist() == wanted


@pytest.mark.parametrize("in_paddle", [False, True])
@pytest.mark.parametrize(
    ("name", "dtype", "rest", "error", "words"),
    [
        ("gumbel_softmax", "int32", [], TypeError, "x"),
        ("gumbel_softmax", "float32", [0.0], ValueError, "temperature"),
        ("gumbel_softmax", "float32", [1.0, False, 2], ValueError, "axis"),
        ("gumbel_softmax", "float32", ["hot"], TypeError, "temperature"),
        ("gumbel_softmax", "float32", [1.0, False, 2**40], ValueError, "axis"),
        ("dropout", "float32", [None, 1.5, False, "upscale_in_train", 0, False], ValueError, "p"),
        ("dropout", "float32", [None, 0.5, False, "%n%s", 0, False], ValueError, "mode"),
        ("dropout", "float32", [3, 0.5, False, "upscale_in_train", 0, False], TypeError, "seed_tensor"),
        ("full_like", "int32", [2**40], ValueError, "value"),
        ("full_like", "float32", [1, "text"], TypeError, "dtype"),
        ("fused_elemwise_activation", "float32", [(3,), ["relu", "tanh"]], ValueError, "elementwise_mul"),
        ("fused_elemwise_activation", "float32", [(4,), ["relu", "elementwise_add"]], ValueError, "y"),
        ("uniform", None, [[-2], "float32", 0, 1, 0], ValueError, "shape"),
        ("uniform", None, [[1] * 10, "float32", 0, 1, 0], ValueError, "shape"),
        ("uniform", None, [[2], "int32", 0, 1, 0], TypeError, "dtype"),
    ],
)
def test_a_wrong_argument_is_named(five, five_in_paddle, in_paddle, name, dtype, rest, error, words):
    ops, ones = (five_in_paddle, paddle.ones) if in_paddle else (five, np.ones)
    rest = [ones(value, dtype) if isinstance(value, tuple) else value for value in rest]
    with pytest.raises(error, match=rf"{name}\b.*\b{words}\b"):
        ops[name](*([ones((2, 3), dtype)] if dtype else []), *rest)
