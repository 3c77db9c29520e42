"""Builds the migrated fixtures against the Paddle wheel, and runs them forward and backward."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import opgen

paddle = pytest.importorskip("paddle")
pytestmark = pytest.mark.exhaustive

X = np.linspace(-1.5, 2, 6, dtype="float32").reshape(2, 3)
WEIGHT = np.arange(1, 7, dtype="float32").reshape(2, 3)


@pytest.fixture(scope="module")
def ops(migrated):
    return opgen.load(migrated.folder, target="paddle")


@pytest.fixture(scope="module")
def rules(migrated_rules):
    return opgen.load(
        migrated_rules.folder, target="paddle", ops=["soft_shift", "spread", "repeat_rows", "thin"]
    )


def tensor(values, dtype=None):
    return paddle.to_tensor(values, dtype, stop_gradient=False)


def gradients(out, *inputs):
    return [grad.numpy() for grad in paddle.grad(out, inputs, paddle.to_tensor(WEIGHT, out.dtype))]


def close(got, expected):
    np.testing.assert_allclose(np.asarray(got), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "arguments", "value", "slope"),
    [
        ("damp", (None,), 0.75 * X, 0.75),
        ("damp", (None, 0.5, "square"), 0.25 * X, 0.25),
        ("cube", (), X**3, 3 * X**2),
        ("grow", (0.5, 3.0), 3 * np.exp(X / 2), 1.5 * np.exp(X / 2)),
        ("affine", (), X - 0.5, 1),
        ("affine", (3.0, 1.0, ["twice"]), 6 * X + 1, 6),
        ("lift", (1.5,), 2 * X + 1.5, 2),
    ],
)
def test_value_and_gradient(ops, name, arguments, value, slope):
    x = tensor(X)
    out = ops[name](x, *arguments)
    close(out, value)
    close(gradients(out, x)[0], slope * WEIGHT)


def test_optional_input(ops):
    x, floor = tensor(X, "float64"), tensor(WEIGHT, "float64")
    out = ops.damp(x, floor)
    close(out, 0.75 * X + WEIGHT)
    close(gradients(out, x, floor), [0.75 * WEIGHT, WEIGHT])


def test_lists(ops):
    inputs = [tensor(X * n) for n in (1, 2, 3)]
    out = ops.pile(inputs, [1])
    close(out, 4 * X)
    close(gradients(out, *inputs), [WEIGHT, 0 * WEIGHT, WEIGHT])
    close(ops.firsts(inputs, None), [-1.5, -3, -4.5])
    close(ops.firsts(inputs, tensor([1.0])), [-0.5, -2, -3.5])


def test_dtype_attributes(ops):
    assert ops.stamp([2]).tolist() == [7.5, 7]
    whole = ops.stamp([2], "int32", 3)
    assert (whole.tolist(), whole.dtype) == ([3, 3], paddle.int32)
    assert ops.stamp_like(tensor(X)).dtype == paddle.int64


def test_shapes_and_dtypes_in_a_static_program(ops):
    def function(x):
        return ops.stamp_like(ops.damp(x, None), 2)

    static = paddle.jit.to_static(function, [paddle.static.InputSpec([-1, 3])], full_graph=True)
    [out] = static.concrete_program.outputs
    assert (list(out.shape), out.dtype.name) == ([-1, 3], "INT32")
    close(static(paddle.to_tensor(X)), np.full((2, 3), 7))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("damp", (None, 1.5), "at most 1"),
        ("damp", (None, 0.5, "cubic"), "must be one of"),
        ("grow", (0.0,), "greater than 0"),
        ("affine", (1.0, 0.0, ["never"]), "never is not a step"),
        ("affine", (1.0, 0.0, []), "steps.size"),
    ],
)
def test_legacy_checks_still_raise(ops, name, arguments, message):
    with pytest.raises(ValueError, match=message):
        ops[name](tensor(X), *arguments)


def test_unfinished_parts_are_refused(ops):
    with pytest.raises(AttributeError, match="not fully migrated"):
        ops.jump  # noqa: B018
    x = tensor(X)
    out = ops.peek(x)
    close(out, X)
    with pytest.raises(Exception, match="peek"):
        gradients(out, x)


def test_rules(rules):
    x = tensor(X)
    out, total = rules.soft_shift(x, tensor(WEIGHT), 1)
    close(out, (X - X.max(1, keepdims=True)) / (np.pi / 2) + WEIGHT)
    close(total, X.sum(1))
    close(gradients(out, x)[0], WEIGHT / (np.pi / 2))
    close(rules.soft_shift(tensor(2.0), None)[1], 2)
    close(rules.spread(x, [-1]), X.reshape(3, 2))
    close(rules.repeat_rows(x, paddle.to_tensor([1, 1, 0]), 2), np.tile(X[[1, 1, 0]], [2, 1]))
    out, mask = rules.thin(paddle.ones([4000]), 0.25, False, 0)
    close(out, mask.numpy())
    assert 0.7 < mask.numpy().mean() < 0.8


@pytest.mark.parametrize(("formula", "exit_code"), [("x * x * x", 0), ("x * x", 1)])
def test_a_compute_is_compared_with_the_migrated_body(migrated, tmp_path, formula, exit_code):
    shutil.copytree(migrated.folder / "cube", tmp_path / "cube")
    spec = (migrated.folder / "cube.yaml").read_text()
    (tmp_path / "cube.yaml").write_text(
        spec.replace("  backward:", f"  compute: out = {formula}\n  backward:")
    )
    command = [sys.executable, "-m", "opgen", "test", tmp_path, "--target", "paddle"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == exit_code, result.stdout + result.stderr
    assert ("disagree" in result.stdout + result.stderr) == bool(exit_code)
