"""Times a training step of a small transformer block in Paddle, with its own kernels and then with opgen's.

OMP_NUM_THREADS=2 python benchmarks/transformer.py
"""

import argparse
import os
import statistics
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import paddle
import paddle.nn.functional as F

import opgen

SPECS = Path(__file__).parents[1] / "op_specs"
OPS = ("add", "scale", "layer_norm", "softmax", "gelu", "cross_entropy_with_softmax", "mean", "momentum_")


class Model(paddle.nn.Layer):
    def __init__(self, width: int, words: int) -> None:
        super().__init__()
        self.embedding = paddle.nn.Embedding(words, width)
        self.block = paddle.nn.TransformerEncoderLayer(
            width, 4, 4 * width, dropout=0.0, activation="gelu", normalize_before=True
        )
        self.head = paddle.nn.Linear(width, words)

    def forward(self, tokens: paddle.Tensor) -> paddle.Tensor:
        return self.head(self.block(self.embedding(tokens)))


def train(batch: int, length: int, width: int, words: int) -> Iterator[float]:
    """An ordinary Paddle program that learns the next word of a vocabulary. Gives each step's loss."""
    paddle.seed(0)
    model = Model(width, words)
    optimizer = paddle.optimizer.Momentum(0.05, parameters=model.parameters())
    while True:
        tokens = paddle.randint(0, words, [batch, length])
        loss = F.cross_entropy(model(tokens), (tokens + 1) % words)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        yield loss.item()


def measure(sizes: tuple[int, int, int, int], count: int) -> str:
    steps, times = train(*sizes), []
    for _ in islice(steps, 5):
        pass
    for _ in range(count):
        start = time.perf_counter()
        loss = next(steps)
        times.append(time.perf_counter() - start)
    median, best = statistics.median(times) * 1e3, min(times) * 1e3
    return f"median {median:.1f} ms, best {best:.1f} ms, last loss {loss:.6f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--sizes", type=int, nargs=4, default=(8, 256, 128, 1024), help="batch length width words"
    )
    parser.add_argument("--steps", type=int, default=30)
    options = parser.parse_args()
    # This one setting serves Paddle's kernels and opgen's alike.
    threads = int(os.environ["OMP_NUM_THREADS"])
    paddle.base.core.set_num_threads(threads)
    opgen.load(SPECS, "paddle", ops=OPS)  # compiles before anything is timed
    print(f"float32; batch, length, width, words = {tuple(options.sizes)}; {threads} threads")
    print("Paddle's kernels:", measure(options.sizes, options.steps))
    opgen.load(SPECS, "paddle", ops=OPS, replace_builtin=True)
    print("replace_builtin: ", measure(options.sizes, options.steps))


if __name__ == "__main__":
    main()
