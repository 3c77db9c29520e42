"""First and second derivatives in both frameworks. One that does not exist raises; it is never zero."""

import numpy as np
import paddle
import pytest
import torch

from compiler.making import make

NORM = {
    "compute": """
        total = x + y
        scale = rsqrt(mean(total * total, -1, keepdim=True) + 0.1)
        out = total * scale
    """,
    "args": "(Tensor x, Tensor y)",
    "output": "Tensor(out), Tensor(total), Tensor(scale)",
    "intermediate": "scale",
    "dtypes": ["float64"],
    "backward": "auto",
}
# Its gradient knows neither `y` nor `other`, and has no gradient of its own.
PARTIAL = {
    "compute": "out = x * y\nother = x * 3",
    "args": "(Tensor x, Tensor y)",
    "output": "Tensor(out), Tensor(other)",
    "dtypes": ["float64"],
    "name": "partial",
    "backward": "partial_grad",
    "more": [
        {
            "backward_op": "partial_grad",
            "args": "(Tensor x, Tensor y, Tensor out_grad)",
            "output": "Tensor(x_grad)",
        }
    ],
}
VALUES = np.random.default_rng(0).standard_normal((2, 3, 4))


def leaf(target, values, tracked=True):
    if target == "paddle":
        return paddle.to_tensor(values, stop_gradient=not tracked)
    return torch.tensor(values, requires_grad=tracked)


def gradient(target, loss, x):
    return (paddle.grad if target == "paddle" else torch.autograd.grad)(loss, x, create_graph=True)[0]


def plain_norm(x, y):
    total = x + y
    return total * torch.rsqrt((total * total).mean(-1, keepdim=True) + 0.1), total


def derivatives(target, function, used):
    x, y = leaf(target, VALUES[0]), leaf(target, VALUES[1, 0])
    results = function(x, y)
    first = gradient(target, sum((results[n] * results[n] * x).sum() for n in used), x)
    return x, [first, *(gradient(target, (first * first).sum(), t) for t in (x, y))]


@pytest.fixture(params=["dlpack", "paddle"])
def target(request):
    return request.param


@pytest.mark.parametrize("used", [[0], [1], [0, 1]])
def test_two_orders_agree_with_torch(target, used):
    _, found = derivatives(target, make(**NORM, target=target), used)
    for ours, theirs in zip(found, derivatives("dlpack", plain_norm, used)[1], strict=True):
        assert np.allclose(ours.detach().numpy(), theirs.detach().numpy())


def test_a_branch_on_the_step_of_a_loop():
    def plain(x, items):
        return sum([t * x.tanh() if i == 1 else t * t for i, t in enumerate(items)])

    op = make(
        "out = sum([t * tanh(x) if i == 1 else t * t for i, t in enumerate(items)])",
        "(Tensor x, Tensor[] items)",
        ["float64"],
        backward="auto",
    )
    x, items = leaf("dlpack", VALUES[0]), [leaf("dlpack", VALUES[1] + i) for i in range(3)]
    assert torch.allclose(op(x, items), plain(x, items))
    for count in (1, 3):
        assert torch.autograd.gradgradcheck(lambda x, *rest: op(x, rest), (x, *items[:count]))
        assert torch.autograd.gradcheck(lambda x, *rest: op(x, rest), (x, *items[:count]))


def raises(words):
    # Paddle wraps an exception from a Python node in an OSError.
    return pytest.raises((NotImplementedError, OSError), match=words)


def test_a_third_order_raises(target):
    x, found = derivatives(target, make(**NORM, target=target), [0])
    with raises("does not have a third derivative"):
        gradient(target, found[1].sum(), x)


def test_what_a_backward_entry_leaves_out_raises(target):
    op, x, y = make(**PARTIAL, target=target), leaf(target, VALUES[0]), leaf(target, VALUES[1], False)
    first = gradient(target, (op(x, y)[0] * x).sum(), x)
    assert np.allclose(first.detach().numpy(), 2 * VALUES[0] * VALUES[1])
    with raises("does not have a second derivative"):
        gradient(target, first.sum(), x)
    with raises("takes no gradient for"):
        sum(op(x, y)).sum().backward()
    with raises("has no gradient for `y`"):
        op(x, leaf(target, VALUES[1]))[0].sum().backward()


def test_a_static_program_refuses_the_gradient_of_an_output_that_is_left_out():
    op, y = make(**PARTIAL, target="paddle"), leaf("paddle", VALUES[1], False)

    def total(x, used):
        return op(x, y)[used].sum()

    static = paddle.jit.to_static(total, full_graph=True)
    static(x := leaf("paddle", VALUES[0]), 0).backward()
    assert np.allclose(x.grad.numpy(), VALUES[1])
    with raises("takes no gradient for"):
        static(x, 1).backward()


def test_a_static_program_refuses_the_gradient_of_an_input_that_is_left_out():
    op, y = make(**PARTIAL, target="paddle"), leaf("paddle", VALUES[1])

    def total(x, y):
        return (op(x, y)[0] + y).sum()

    static = paddle.jit.to_static(total, full_graph=True)
    result = static(leaf("paddle", VALUES[0]), y)
    assert np.allclose(result.item(), (VALUES[0] * VALUES[1] + VALUES[1]).sum())
    with raises("has no gradient for `y`"):
        result.backward()
    with raises("has no gradient for `y`"):
        static(leaf("paddle", VALUES[0], False), y)
    with paddle.no_grad():
        assert static(leaf("paddle", VALUES[0], False), y).item() == result.item()


def test_an_op_without_a_backward_raises(target):
    op = make("out = x * 2", dtypes=["float64"], target=target)
    with raises("does not have a gradient"):
        op(leaf(target, VALUES[0])).sum().backward()
