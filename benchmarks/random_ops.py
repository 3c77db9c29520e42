"""Times dropout and gumbel_softmax in Paddle, through their Python calls, beside Paddle's own."""

from pathlib import Path

import paddle
import paddle.nn.functional as F

import opgen
from opgen.verify.bench import set_threads
from opgen.verify.timing import race

ops = opgen.load(Path(__file__).parents[1] / "op_specs", "paddle", ops=["dropout", "gumbel_softmax"])
x = paddle.randn([8, 16, 32, 64])
pairs = {
    "dropout": (lambda: ops.dropout(x, None, 0.5, False, "upscale_in_train", 0, False), lambda: F.dropout(x)),
    "gumbel_softmax": (lambda: ops.gumbel_softmax(x), lambda: F.gumbel_softmax(x)),
}
for wanted in (1, None):
    threads = set_threads(wanted, True)
    for name, (ours, theirs) in pairs.items():
        best = race({"ours": ours, "theirs": theirs}, 1.0)
        times = f"{best['ours'] * 1e6:.0f} us against {best['theirs'] * 1e6:.0f} us"
        print(f"{name}, {threads} thread(s): {times}, {best['theirs'] / best['ours']:.1f}x")
