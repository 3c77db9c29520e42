"""Each op against its own formula, and against PyTorch and Paddle, since a formula can be wrong as well."""

import numpy as np
import pytest
from click.testing import CliRunner

import opgen
from library.compare import (
    FLOAT32_ONLY_IN_PADDLE,
    PADDLE_IS_WRONG,
    PEERS,
    SPECS,
    Paddle,
    Torch,
    arguments,
    listed,
    mismatches,
    results,
    variants,
    widened,
)
from opgen.commands import main
from opgen.spec.load import load_specs

DTYPES = ("float32", "float64", "float16", "bfloat16")

ONE_ORDER_IN_TORCH = {("hardsigmoid", 0)}


def ops(*quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.exhaustive) for name in PEERS]


def load(name, target):
    return opgen.load(SPECS, target, ops=[name])[name]


def compare_with_torch(name, framework, function, dtypes):
    peer, problems = PEERS[name], []
    for dtype in dtypes:
        for variant in variants(name):
            args = arguments(name, dtype, variant)
            # A second derivative takes the difference of rounded values, which 16 bits cannot bear.
            orders = min(peer.orders, 1 if "16" in dtype or (name, variant) in ONE_ORDER_IN_TORCH else 2)
            wanted = results(Torch, peer.torch, widened(args), peer, orders)
            found = results(framework, function, args, peer, orders)
            problems += [
                f"{dtype}, variant {variant}: {k} {why}" for k, why in mismatches(found, wanted, dtype)
            ]
    assert not problems, "\n".join(problems)


def compare_draws(name, framework, function, other):
    """Random results have the other's shape, dtype and quantiles, and so have their gradients."""
    peer, args = PEERS[name], arguments(name, "float32", shape=(2048, 16))
    found, wanted = (results(framework, f, args, peer, min(peer.orders, 1)) for f in (function, other))
    for label, (expected, dtype) in wanted.items():
        assert (found[label][0].shape, found[label][1]) == (expected.shape, dtype)
        actual, quantiles = (np.quantile(x, [0.1, 0.3, 0.5, 0.7, 0.9]) for x in (found[label][0], expected))
        assert actual == pytest.approx(quantiles, abs=0.05 * (quantiles[-1] - quantiles[0]))


def test_every_op_has_a_peer_with_its_arguments():
    specs = {op.name: op for op in load_specs([SPECS]).ops if not op.forward}
    assert specs.keys() == PEERS.keys()
    for name, op in specs.items():
        for variant in range(len(PEERS[name].variants) + 1):
            given = [key.rstrip("_") for key in arguments(name, "float32", variant)]
            assert given == [arg.name for arg in op.args]


@pytest.mark.parametrize("shape", [(1, 2), (7, 3), (64, 130)])
def test_peers_take_any_shape(shape):
    for name, peer in PEERS.items():
        args = Torch.convert(arguments(name, "float32", shape=shape))
        assert listed(peer.torch(*args.values()))[0].isfinite().all(), name


@pytest.mark.parametrize("target", ["dlpack", "paddle"])
@pytest.mark.parametrize("name", ops())
def test_matches_its_formula(name, target):
    result = CliRunner().invoke(main, ["test", str(SPECS), "--op", name, "--target", target])
    assert result.exit_code == 0 and f"{name}: ok" in result.output, result.output


@pytest.mark.parametrize("name", ops("gelu", "layer_norm", "cross_entropy_with_softmax", "adamw_"))
def test_agrees_with_torch(name):
    function = load(name, "dlpack")
    compare_with_torch(name, Torch, function, DTYPES)
    if PEERS[name].random and name != "uniform":  # which gives NumPy arrays, having no tensor to follow
        compare_draws(name, Torch, function, PEERS[name].torch)


@pytest.mark.parametrize("name", ops("gelu"))
def test_agrees_in_paddle(name):
    peer, function = PEERS[name], load(name, "paddle")
    compare_with_torch(name, Paddle, function, DTYPES[:2])
    if peer.paddle is None:
        return
    if peer.random:
        compare_draws(name, Paddle, function, peer.paddle)
    dtype = "float32" if name in FLOAT32_ONLY_IN_PADDLE else "float64"
    for variant in variants(name):
        args = arguments(name, dtype, variant)
        found, wanted = (results(Paddle, f, args, peer, min(peer.orders, 1)) for f in (function, peer.paddle))
        wrong = dict(mismatches(found, wanted, dtype))
        assert wrong.keys() == PADDLE_IS_WRONG.get((name, variant), set()), (variant, wrong)
        assert all(found[label][1] == pair[1] for label, pair in wanted.items()), variant


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["dropout", "fused_dropout_add"])
def test_gradient_drops_what_the_forward_dropped(name):
    args = Torch.convert(arguments(name, "float32"))
    x = args["x"].requires_grad_()
    out = listed(load(name, "dlpack")(*args.values()))[0]
    out.sum().backward()
    kept = out != args.get("y", 0)
    assert 0.6 < kept.float().mean() < 0.9
    assert np.allclose(x.grad, kept / 0.75)
