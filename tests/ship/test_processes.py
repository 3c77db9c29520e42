"""Ops from several threads, after a fork, and loaded again, on both targets."""

import pytest

from ship.tools import entry, python, save

TARGETS = {
    "dlpack": "import sys; sys.modules['torch'] = None\nwrap = unwrap = lambda x: x",
    "paddle": "import paddle\npaddle.base.core.set_num_threads(2)\nwrap, unwrap = paddle.to_tensor, np.array",
}
# The input is large enough for a kernel to start threads of its own.
WORK = """
def load():
    return opgen.load(target=target).centred

def check(op, n):
    x = np.random.default_rng(n).random((1000 + n, 500), "float32")
    for _ in range(10):
        out, total = op(wrap(x))
        np.testing.assert_allclose(unwrap(total), x.sum(1, keepdims=True), rtol=1e-5)
        np.testing.assert_allclose(unwrap(out), x - unwrap(total), rtol=1e-5)

with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda n: check(load(), n), range(4)))
op = load()
check(op, 0)
for work in (lambda: check(op, 1), lambda: check(load(), 2)):
    worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    worker.start()
    worker.join(300)
    assert worker.exitcode == 0

path = Path("op_specs/centred.yaml")
path.write_text(path.read_text().replace("x - total", "x + total"))
try:
    print(unwrap(load()(wrap(np.ones((1, 2), "float32")))[0]))
except opgen.OpgenError as error:
    print(error)
check(op, 3)
"""
IMPORTS = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import numpy as np
import opgen
"""


@pytest.mark.parametrize(
    ("target", "after_an_edit"),
    [("dlpack", "[[3. 3.]]"), pytest.param("paddle", "start a new process", marks=pytest.mark.exhaustive)],
)
def test_threads_forks_and_an_edit(target, after_an_edit):
    save(entry("centred", "total = sum(x, 1, True)\nout = x - total", output="Tensor(out), Tensor(total)"))
    code = f"{IMPORTS}\ntarget = {target!r}\n{TARGETS[target]}\n{WORK}"
    assert after_an_edit in python(code, env={"OMP_NUM_THREADS": 2}).stdout
