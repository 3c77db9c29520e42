"""Shortcuts and remembered calls give what the full path does."""

import numpy as np
import paddle
import pytest
import torch

import opgen
from compiler.making import SPECS
from ship import tools

NAMES = ["add", "sum", "stack", "sgd_"]


@pytest.fixture(scope="module")
def ops():
    return opgen.load(SPECS, ops=NAMES)


@pytest.fixture(scope="module")
def in_paddle():
    return opgen.load(SPECS, "paddle", ops=NAMES)


def test_usual_calls_skip_the_full_path(ops, monkeypatch):
    for name in NAMES:
        monkeypatch.setattr(ops[name].__globals__["operator"], "call", None)
    x, rate = torch.nn.Parameter(torch.arange(6.0).view(2, 3)), torch.tensor([0.5])
    assert ops.sum(x, [1], torch.float64).tolist() == [3, 12]
    with torch.no_grad():
        assert ops.sum(x, 0, "float16").dtype == torch.float16
        assert torch.equal(ops.stack([x, x], 1), torch.stack([x, x], 1))
        assert ops.sgd_(x.T, rate, torch.ones(3, 2))[0].shape == (3, 2)
    assert x[0].tolist() == [-0.5, 0.5, 1.5] and x._version == 1


def test_a_gradient_keeps_the_list_as_it_was(ops):
    x, axes = torch.zeros(2, 2, requires_grad=True), [0]
    total = ops.sum(x, axes)
    axes[0] = 1
    assert torch.autograd.grad(total, x, torch.tensor([1.0, 2.0]))[0].tolist() == [[1, 2], [1, 2]]


def test_a_gradient_that_is_passed_on_stays_apart_from_the_callers(ops):
    x, y, row = (torch.zeros(shape, requires_grad=True) for shape in ((2, 3), (2, 3), (3,)))
    incoming = torch.ones(2, 3)
    assert torch.autograd.grad(ops.add(x, row), x, incoming)[0].data_ptr() == incoming.data_ptr()
    for _ in range(2):
        ops.add(ops.add(x, y), row).backward(incoming)
    assert [t.unique().tolist() for t in (incoming, x.grad, y.grad, row.grad)] == [[1], [2], [2], [4]]


def test_elements_that_share_memory_are_not_written(ops):
    shared = torch.zeros(3).expand(2, 3)
    with pytest.raises(ValueError, match="share memory"):
        ops.add_(shared, torch.ones(2, 3))
    assert not shared.any()


def test_arrays_that_a_kernel_cannot_take_as_they_are(ops):
    x = np.arange(4, dtype="float32")
    unaligned = np.frombuffer(bytearray(b"\0" + x.tobytes()), "float32", offset=1)
    for other in (unaligned, x.astype(">f4"), np.broadcast_to(x, (1, 4))):
        assert ops.add(x, other).ravel().tolist() == [0, 2, 4, 6]
    for other in (np.ma.masked_less(x, 2), torch.zeros(4)):
        with pytest.raises(TypeError, match="`y` must be"):
            ops.add(x, other)


def test_paddle_tells_like_calls_apart(in_paddle):
    x, tracked = paddle.ones([2, 3]), paddle.ones([2, 3])
    tracked.stop_gradient = False
    for _ in range(2):
        for dtype in (paddle.float64, paddle.int32, "float16"):
            assert in_paddle.sum(x, [1], dtype).dtype == x.astype(dtype).dtype
        assert [in_paddle.stack([x] * n).shape[0] for n in (1, 2)] == [1, 2]
        assert in_paddle.add(x, x).stop_gradient
        assert paddle.grad(in_paddle.add(x, tracked), tracked)[0].sum() == 6
        with paddle.no_grad():
            assert in_paddle.add(x, tracked).stop_gradient
        for target in (paddle.zeros([2, 3]), paddle.zeros([3, 2]).T):
            assert in_paddle.add_(target, x) is target and target.sum() == 6
        for wrong in ([x], x.numpy()):
            with pytest.raises(TypeError, match="`y` must be"):
                in_paddle.add(x, wrong)


def test_kernels_in_paddle_run_on_its_own_threads():
    tools.python(
        f"""
        import os, paddle, opgen
        ops = opgen.load({str(SPECS)!r}, "paddle", ops=["add"])
        x = paddle.ones([1024, 1024])
        paddle.base.core.set_num_threads(2)
        count = lambda: len(os.listdir("/proc/self/task"))
        before = count()
        assert ops.add(x, x).sum() == 2 << 20
        assert count() > before
        before = count()
        x @ x
        assert count() == before
        """
    )
