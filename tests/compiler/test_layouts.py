"""The CPU's plans for each order of axes in memory. On small integers the results are exact."""

import itertools

import numpy as np
import pytest

from compiler.making import make

SHAPES = [(700, 5), (513, 8), (130, 31), (70, 90), (3, 4100), (66, 3, 70), (4, 80, 2, 9), (2, 1100, 65)]


def arranged(shape, seed=0):
    """The same integers with their axes in each order in memory, and with gaps between them."""
    x = np.random.default_rng(seed).integers(-3, 4, shape).astype("float32")
    for order in itertools.permutations(range(x.ndim)):
        yield np.ascontiguousarray(x.transpose(order)).transpose(np.argsort(order))
    yield np.repeat(x, 2, -1)[..., ::2]
    yield np.flip(np.flip(x).copy())


def sets_of_axes(shape):
    return [list(axes) for n in (1, 2) for axes in itertools.combinations(range(len(shape)), n)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_lone_reduction(shape):
    op = make("out = cast(sum(x, axes), float64)", "(Tensor x, int[] axes)")
    for x, axes in itertools.product(arranged(shape), sets_of_axes(shape)):
        np.testing.assert_array_equal(op(x, axes), x.sum(tuple(axes), "float64"), strict=True)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_several_passes_with_a_total_the_other_way(shape):
    op = make(
        """
        shifted = x + y - max(x + y, axes, keepdim=True)
        out = shifted * 2 + sum(shifted, axes, keepdim=True)
        across = sum(x * shifted, 0)
        """,
        "(Tensor x, Tensor y, int[] axes)",
        output="Tensor(out), Tensor(across)",
    )
    others = [next(arranged(shape, 1)), next(arranged(shape[-1:], 2)), next(arranged((*shape[:-1], 1), 3))]
    for x, y, axes in itertools.product(arranged(shape), others, sets_of_axes(shape)):
        shifted = x + y - (x + y).max(tuple(axes), keepdims=True)
        out, across = op(x, y, axes)
        np.testing.assert_array_equal(out, shifted * 2 + shifted.sum(tuple(axes), keepdims=True))
        np.testing.assert_array_equal(across, (x * shifted).sum(0))


@pytest.mark.parametrize("shape", SHAPES[:6], ids=str)
@pytest.mark.parametrize("value", ["x * 2 + y", "reshape(reshape(x, [-1]) * 2 + reshape(y, [-1]), x.shape)"])
def test_in_place_on_a_view(shape, value):
    op = make(f"out = {value}", "(Tensor x, Tensor y)", inplace="(x -> out)", name=f"update{len(value)}_")
    for x in arranged(shape):
        for y in (next(arranged(shape, 1)), x, np.flip(x)):
            wanted = x * 2 + y
            assert op(x, y) is x
            np.testing.assert_array_equal(x, wanted)


def test_a_draw_is_the_same_for_each_layout():
    op = make("out = x + uniform(x.shape, float32, seed=3) + max(x, -1, keepdim=True)")
    for shape in SHAPES[:6]:
        first, *others = map(op, arranged(shape))
        assert len(np.unique(first)) > first.size // 2
        for other in others:
            np.testing.assert_array_equal(other, first)
