"""The compute language, against NumPy."""

import numpy as np
import pytest

import opgen
from compiler.making import SPECS, make, spec
from ship import tools

RNG = np.random.default_rng(0)
X = RNG.standard_normal((4, 6, 5)).astype(np.float32)


def test_reductions_over_different_axes_known_at_run_time():
    op = make(
        "out = sum(x - mean(x, a, keepdim=True) * max(x, b, keepdim=True), a)", "(Tensor x, int a, int[] b)"
    )
    for x, a, b in [(X, 0, (1, 2)), (X, -1, (0,)), (X[0].T, 1, (1,))]:
        wanted = (x - x.mean(a, keepdims=True) * x.max(b, keepdims=True)).sum(a)
        assert np.allclose(op(x, a, b), wanted, atol=1e-5)


def test_slices_lists_and_loops_over_shapes():
    op = make(
        """
        joined = concat([t[..., ::2] * 2 for t in x], 0)
        out = transpose(joined, [d for d in reversed(range(joined.ndim))])[1:]
        """,
        "(Tensor[] x)",
    )
    for items in ([X, X[:1], X[:0]], [X[0]] * 40):
        assert np.array_equal(op(items), np.concatenate([t[..., ::2] * 2 for t in items]).T[1:])


def test_a_loop_reads_its_state_afresh_at_each_step():
    op = make(
        """
        shape = list(x.shape)
        for i in axes:
            if i < 0:
                i += len(shape) + 1
            shape = [*shape[:i], 1, *shape[i:]]
        out = reshape(x, shape)
        """,
        "(Tensor x, IntArray axes)",
    )
    assert op(X, [0, -1, -3]).shape == (1, 4, 6, 1, 5, 1)


def test_optional_inputs_and_outputs():
    op = make(
        "out = x if y is None else x + y\nextra = None if y is None else y * 2",
        "(Tensor x, Tensor y)",
        output="Tensor(out), Tensor(extra)",
        optional="y, extra",
    )
    assert op(X, None)[1] is None and np.array_equal(op(X, None)[0], X)
    assert all(np.array_equal(result, 2 * X) for result in op(X, X))


def test_integers_and_bools_promote_as_in_paddle():
    op = make(
        "a = x / 2\nb = sum(x > 0)\nc = x // -2 + x % 3",
        dtypes=["int32"],
        output="Tensor(a), Tensor(b), Tensor(c)",
    )
    x = np.arange(-4, 5, dtype=np.int32)
    found = op(x)
    assert [str(result.dtype) for result in found] == ["float32", "int64", "int32"]
    assert [result.tolist() for result in found] == [(x / 2).tolist(), 4, (x // -2 + x % 3).tolist()]


def test_in_place_is_right_though_the_formula_reads_other_elements():
    name, path = spec("out = x[::-1] + x * step", "(Tensor x, Scalar step)", inplace="(x -> out)")
    x = np.arange(50_000, dtype=np.float32)
    wanted = x[::-1] + x * 2
    assert opgen.load(path)[f"{name}_"](x, 2) is x and np.array_equal(x, wanted)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("while x.ndim:\n    out = x", "source"),
        ("out = x @ x", "source"),
        ("out = sqr(x)", "sqrt"),
        ("out = x if x > 0 else -x", "where"),
        ("import os", "source"),
    ],
)
def test_what_the_language_lacks_is_an_error_at_its_line(tmp_path, line, words):
    body = "\n".join(f"    {text}" for text in ["out = x", *line.splitlines()])
    head = "- op: lacking\n  args: (Tensor x)\n  output: Tensor(out)\n  kernel: {dtypes: [float32]}\n"
    (path := tmp_path / "a.yaml").write_text(f"{head}  compute: |\n{body}\n")
    with pytest.raises(opgen.SpecError, match=rf"(?s)a\.yaml:7:.*{words}"):
        opgen.load(path)


@pytest.mark.parametrize("name", ["gumbel_softmax", "softmax", "layer_norm", "gelu", "dropout"])
def test_a_fused_op_is_planned_without_a_temporary(name):
    output = tools.opgen("show", name, SPECS, "--part", "loops").output
    forward = output.partition(f"# loops of {name}_grad")[0]
    assert "loop 1:" in forward and "a temporary" not in forward


def test_what_cannot_be_fused_gets_a_temporary():
    name, path = spec("e = exp(x)\nout = e[1:] * e[:-1] + take_along_axis(e, argmax(e, 0, keepdim=True), 0)")
    assert "a temporary" in tools.opgen("show", name, path, "--part", "loops").output
    e = np.exp(X)
    assert np.allclose(opgen.load(path)[name](X), e[1:] * e[:-1] + e.max(0), rtol=1e-5)
