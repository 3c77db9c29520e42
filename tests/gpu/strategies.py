"""Calls that reach each of the planner's strategies and its edges. They run on the emulator and on a GPU."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from opgen.graph.analyse import analyse
from opgen.graph.reference import Evaluation
from opgen.verify.cases import laid_out

SPEC = Path(__file__).parent / "fixtures/strategies.yaml"


class Call(NamedTuple):
    op: str
    dtype: str
    shape: tuple
    other: object = None  # the second input's shape, or a list of axes
    layout: str = "dense"
    # What the emulator should see: the number of launches, and facts about the first.
    expected: str = ""

    def __str__(self):
        return f"{self.op}-{self.dtype}-{self.shape}-{self.other}-{self.layout}".replace(" ", "")


def _layouts(op, dtype, shape, other):
    return [Call(op, dtype, shape, other, layout) for layout in ("offset", "stepped", "transposed")]


# fmt: off
CALLS = [
    # Elementwise: either side of a vector, a warp and a block; broadcasts; views.
    Call("affine", "float32", (0, 3), (3,), expected="launches=0"),
    Call("affine", "float32", (), (), expected="launches=1 blocks=1"),
    *(Call("affine", "float16", (n,), (n,)) for n in (1, 7, 8, 9, 255, 257, 2047, 2049)),
    Call("affine", "float32", (1023,), (), expected="blocks=1 trips=1"),
    Call("affine", "float32", (1025,), (), expected="blocks=2 trips=1"),
    Call("affine", "float16", (256, 8), (8,), expected="wide=512 narrow=0"),
    Call("affine", "float32", (1027,), (1027,), expected="wide=512 narrow=6"),
    Call("affine", "float32", (1024,), (1024,), "offset", expected="wide=0 narrow=2048"),
    Call("affine", "float32", (700, 4), (4,)),
    Call("affine", "float16", (301, 24), (301, 1)),
    Call("affine", "float32", (3, 5, 7, 12), (3, 1, 7, 1), expected="rank=4"),
    Call("affine", "float32", (2,) * 9, (2, 1) * 4 + (2,), expected="rank=9"),
    *_layouts("affine", "float16", (37, 50), (37, 50)),
    *_layouts("affine", "float32", (37, 48), (48,)),
    # One loop whose outputs differ in shape.
    *(Call("two_shapes", "float32", (6, 130), other) for other in [(), (130,), (6, 1), (6, 130)]),
    # Rows: for part of a warp, a warp, a block, and in parts.
    Call("totals", "float16", (300, 3), [1], expected="launches=1 team=1"),
    Call("totals", "float16", (33, 63), [1], expected="launches=1 team=8"),
    Call("totals", "float16", (9, 255), [1], expected="launches=1 team=32"),
    Call("totals", "float16", (9, 257), [1], expected="launches=1 team=64"),
    Call("totals", "float64", (2, 4096), [1], expected="launches=1 team=256 trips=8"),
    Call("totals", "float64", (2, 4097), [1], expected="launches=3 blocks=4"),
    Call("totals", "float16", (70001,), [0], expected="launches=3"),
    *_layouts("totals", "float64", (5, 333), [1]),
    # Columns, and axes that are not neighbours.
    Call("totals", "float16", (512, 72), [0], expected="launches=1 peers=248"),
    Call("totals", "float16", (513, 72), [0], expected="launches=3"),
    Call("totals", "float64", (5, 100, 3), [1], expected="launches=1 peers=254"),
    Call("totals", "float64", (2, 700), [0], expected="launches=1"),
    Call("totals", "float16", (6, 5, 40), [0, 2], expected="launches=1"),
    Call("totals", "float64", (3, 2, 4, 2, 6), [0, 2, 4], expected="launches=3"),
    Call("totals", "float64", (3, 2, 4, 6), [0, 2], expected="launches=3"),
    Call("totals", "float64", (3, 1, 5), [1], expected="launches=1"),
    # Several loops in one launch: with what is kept, without, and then apart.
    *(Call("normalise", "float32", (5, n), [1], expected="steps=3") for n in (1, 3, 128, 129, 1025)),
    Call("normalise", "float32", (2, 5119), [1], expected="launches=1 shared=43008"),
    Call("normalise", "float32", (2, 12288), [1], expected="launches=1 shared=100352"),
    Call("normalise", "float32", (2, 12289), [1], expected="launches=1 shared=55296"),
    Call("normalise", "float32", (1, 24576), [1], expected="launches=1 shared=100352"),
    Call("normalise", "float32", (1, 24577), [1], expected="launches=5 steps=1"),
    Call("normalise", "float32", (2, 30, 130), [1], expected="launches=1 steps=3"),
    Call("normalise", "float32", (1000, 20), [0], expected="launches=1 steps=3"),
    Call("normalise", "float32", (4000, 9), [0], expected="steps=1"),
    Call("normalise", "float32", (4, 3, 20), [0, 2], expected="launches=1"),
    *_layouts("normalise", "float32", (6, 70), [1]),
    # Rows and columns of one tensor, as in a norm's gradient.
    Call("both_ways", "float32", (100, 130), expected="launches=2 across=1"),
    Call("both_ways", "float32", (7, 2051), expected="launches=2 across=1 trips=3"),
    Call("both_ways", "float32", (4, 5, 6), expected="across=0"),
    Call("both_ways", "float32", (2, 30000), expected="across=0"),
    Call("both_ways", "float32", (0, 5)),
    # Dense, aligned rows, in registers: for part of a warp, a warp and several; in parts; near misses.
    *(Call("affine", "float16", (5, n), (n,), expected="rows=1") for n in (64, 264, 520, 9000)),
    Call("affine", "float32", (3, 5, 7, 40), (3, 1, 7, 40), expected="rows=1 rank=3"),
    Call("affine", "float32", (3, 5, 7, 40), (5, 1, 40), expected="rows=1 rank=4"),
    Call("affine", "float32", (2, 3, 5, 7, 40), (2, 1, 5, 1, 40), expected="rows=0 rank=5"),
    Call("affine", "float32", (6, 64), (6, 1), expected="rows=0"),
    Call("two_shapes", "float32", (6, 128), (6, 128), expected="rows=1 launches=1"),
    *(Call("totals", "float16", (37, n), [1], expected="rows=1 launches=1") for n in (64, 200, 1024, 2568)),
    Call("totals", "float16", (3, 40000), [1], expected="rows=1 launches=3"),
    *(Call("normalise", "float32", (5, n), [1], expected="rows=1 launches=1") for n in (32, 512, 516, 8192)),
    Call("normalise", "float32", (2, 8196), [1], expected="rows=0 launches=1"),
    *(Call("both_ways", "float32", (50, n), expected="rows=1 across=1 blocks=3") for n in (400, 2052)),
    Call("noise", "float32", (9, 116), expected="rows=1"),
    Call("pick", "float32", (9, 50), (9, 131)),
    Call("pick", "float32", (3,), (700,)),
    Call("noise", "float32", (1030,)),
    *(Call("noise", "float32", (7, 13), layout=layout) for layout in ("dense", "offset", "transposed")),
]

# From here on a thread takes several trips for each fetch.
LARGE_CALLS = [
    Call("affine", "float32", ((1 << 22) + 5,), (), expected="trips=8 depth=8"),
    Call("affine", "float32", (4101, 1027), (4101, 1027), expected="depth=4"),
    Call("totals", "float64", (3, 1 << 20), [1], expected="launches=3 depth=8"),
    Call("totals", "float64", (6000, 500), [0], expected="launches=3"),
    Call("normalise", "float32", (2100, 1001), [1], expected="launches=1 team=64 trips=4"),
    Call("normalise", "float32", (4200, 1001), [1], expected="launches=1 threads=128 trips=8"),
    Call("both_ways", "float32", (130000, 12), expected="across=1"),
]
# fmt: on


def arguments(call):
    rng = np.random.default_rng(0)

    def tensor(shape):
        return laid_out(rng.integers(-3, 4, shape).astype(call.dtype), call.layout)

    if call.op == "pick":
        return [tensor(call.shape), rng.integers(-call.shape[-1], call.shape[-1], call.other)]
    more = [] if call.other is None else [call.other if isinstance(call.other, list) else tensor(call.other)]
    return [tensor(call.shape), *more]


def programs(specs):
    return {entry.op.name: entry.formula for entry in analyse(specs, None).entries}


def check(call, program, runner):
    """Raises AssertionError unless the kernel agrees with the float64 reference."""
    args = arguments(call)
    wanted = Evaluation(
        program, dict(zip((arg.name for arg in program.op.args), args, strict=True))
    ).results()
    found = runner.run(0, args, in_place=call.op == "normalise" and call.layout == "dense")
    for got, result in zip(found, wanted, strict=True):
        assert got.shape == result.value.shape
        np.testing.assert_allclose(got, result.value, rtol=2e-6 if call.op == "normalise" else 0)


def check_indices(runner):
    """An index that is out of range gives NaN and no gradient, and repeated ones add up."""
    x, index = np.arange(4, dtype="float32"), np.array([3, 4, -5, -1, 1 << 40, 0] * 100)
    np.testing.assert_array_equal(runner.run(0, [x, index])[0], [3, np.nan, np.nan, 3, np.nan, 0] * 100)
    given = {"x": x, "index": index, "out_grad": np.ones(600, "float32")}
    gradient = runner.run(1, [given[param.name] for param in runner.signatures[1].params])[0]
    np.testing.assert_array_equal(gradient, [100, 0, 0, 200])
