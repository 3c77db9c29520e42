"""Values and gradients where a careless formula overflows, cancels or makes a NaN."""

from math import exp, inf, log, nan

import numpy as np
import pytest
import torch

import opgen
from library.compare import SPECS

BIG = 3e38
STEPS = [-1.3416, -0.4472, 0.4472, 1.3416]
GATED = [-inf, -BIG, BIG, inf, nan], [0, 0, BIG, inf, nan], [0, 0, 1, 1, nan]

# The op, its other arguments, then x, the result and the gradient of the result's sum, all in float32.
CASES = [
    ("relu", (), [nan, -1, 2], [nan, 0, 2], [1, 0, 1]),
    ("gelu", (False,), *GATED),
    ("gelu", (True,), *GATED),
    ("silu", (), *GATED),
    ("swish", (), *GATED),
    ("mish", (20,), *GATED),
    ("hardswish", (), *GATED),
    ("softplus", (1, inf), [-inf, -50, 200, inf], [0, exp(-50), 200, inf], [0, exp(-50), 1, 1]),
    ("logsigmoid", (), [-inf, -200, 50, inf], [-inf, -200, -exp(-50), 0], [1, 1, exp(-50), 0]),
    ("softsign", (), [-inf, BIG, inf], [-1, 1, 1], [0, 0, 0]),
    ("elu", (1,), [-inf, -1e-20, 200], [-1, -1e-20, 200], [0, 1, 1]),
    ("selu", (2, 1), [-inf, -50, 200], [-2, -2, 400], [0, 2 * exp(-50), 2]),
    ("celu", (2,), [-inf, -1e-20, 400], [-2, -1e-20, 400], [0, 1, 1]),
    ("tanh_shrink", (), [3e-5, inf], [9e-15, inf], [9e-10, 1]),
    ("logit", (1e-9,), [0, 1], [log(1e-9), -log(1e-9)], [0, 0]),
    ("softmax", (-1,), [BIG, -BIG, -inf], [1, 0, 0], [0, 0, 0]),
    ("softmax", (-1,), 3, 1, 0),
    ("log_softmax", (-1,), [-1, -inf], [0, -inf], [-1, 1]),
    ("log_softmax", (-1,), [0, -200], [0, -200], [-1, 1]),
    ("logsumexp", ([0],), [1e30, 1e30, -inf], 1e30, [0.5, 0.5, 0]),
    ("logsumexp", ([0],), [inf, 0], inf, None),
    ("logsumexp", ([0],), [-inf, -inf], -inf, None),
    ("logsumexp", ([0],), [], -inf, []),
    ("p_norm", (2,), [3e30, 4e30], 5e30, [0.6, 0.8]),
    ("p_norm", (2,), [3e-30, 4e-30], 5e-30, [0.6, 0.8]),
    ("p_norm", (2,), [0, 0], 0, [0, 0]),
    ("p_norm", (8,), [1e30, 0], 1e30, [1, 0]),
    ("clip_by_norm", (5,), [3e30, 4e30], [3, 4], None),
    ("clip_by_norm", (5,), [0, 0], [0, 0], [1, 1]),
    ("layer_norm", (None, None, 1e-5, 0), [40000, 40001, 40002, 40003], STEPS, None),
    ("instance_norm", (), [[[40000, 40001, 40002, 40003]]], [[STEPS]], None),
    ("group_norm", (None, None, 1e-5, 1), [[40000, 40001, 40002, 40003]], [STEPS], None),
    ("huber_loss", (torch.zeros(2), 2), [1e30, inf], [2e30, inf], [2, 2]),
    ("kldiv_loss", (torch.zeros(1), "none"), [-inf], [0], [0]),
    ("log_loss", (torch.tensor([0.0, 1]), 0), [0, 1], [0, 0], [1, -1]),
    ("bce_loss", (torch.tensor([0.0, 1, 1]),), [0, 1, 0], [0, 0, 100], None),
    (
        "sigmoid_cross_entropy_with_logits",
        (torch.tensor([0.0, 1, 1, 1]),),
        *([-inf, inf, -200, 0], [0, 0, 200, log(2)], [0, 0, -1, -0.5]),
    ),
    ("cross_entropy_with_softmax", (torch.tensor([1]),), [0, -200, -inf], [200], [1, -1, 0]),
    ("cross_entropy_with_softmax", (torch.tensor([1.0, 0]), True), [0, -inf], [0], [0, 0]),
]
QUICK = ("gelu", "layer_norm", "cross_entropy_with_softmax")


@pytest.mark.parametrize(
    ("name", "rest", "x", "result", "gradient"),
    [
        pytest.param(*case, id=case[0], marks=() if case[0] in QUICK else pytest.mark.exhaustive)
        for case in CASES
    ],
)
def test_extremes(name, rest, x, result, gradient):
    x = torch.tensor(x, dtype=torch.float32, requires_grad=True)
    out = opgen.load(SPECS, ops=[name])[name](x, *rest)
    out = out[-1] if isinstance(out, tuple) else out
    np.testing.assert_allclose(out.detach(), result, rtol=1e-4)
    if gradient is not None:
        out.sum().backward()
        np.testing.assert_allclose(x.grad, gradient, rtol=1e-4)


@pytest.mark.parametrize("index", [-1, 3])
def test_a_class_that_does_not_exist_is_refused(index):
    loss = opgen.load(SPECS, ops=["cross_entropy_with_softmax"]).cross_entropy_with_softmax
    with pytest.raises(IndexError):
        loss(np.zeros((1, 3)), np.array([[index]]))


@pytest.mark.exhaustive
def test_quantised_output_is_refused():
    norm, x = opgen.load(SPECS, ops=["rms_norm"]).rms_norm, np.ones((2, 4))
    with pytest.raises(NotImplementedError, match="quantised"):
        norm(x, None, None, x[0], None, 1e-6, 1, 0.5, 0, 127, -127)
