"""Times opgen itself, as whole processes.

    python benchmarks/tool_speed.py generate PADDLE/paddle/phi/ops/yaml   # against torchgen
    python benchmarks/tool_speed.py edit                # against paddle.utils.cpp_extension.load
    python benchmarks/tool_speed.py specs 100 1000 10000
    python benchmarks/tool_speed.py length 250 1000 4000

Each figure is the median of `--runs`. Runs of peers alternate, so that other load falls on all alike.
"""

import argparse
import compileall
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import opgen

OPGEN = [sys.executable, "-m", "opgen"]


class Cost(NamedTuple):
    wall: float
    cpu: float  # with the processes that it starts
    megabytes: float

    def __str__(self) -> str:
        return f"{self.wall:8.2f} s {self.cpu:8.2f} CPU-s {self.megabytes:6.0f} MB"


def cost(command: list[str | Path], folder: Path) -> Cost:
    environment = os.environ | {"OPGEN_CACHE": str(folder / "cache")}
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - start, status
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode(errors='replace')[-3000:]}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def ratio(theirs: Cost, ours: Cost, scale: float = 1) -> str:
    wall, cpu = theirs.wall / ours.wall * scale, theirs.cpu / ours.cpu * scale
    return f"{wall:5.1f}x by the clock, {cpu:5.1f}x in CPU time"


def entries(paths: list[Path]) -> int:
    return sum(len(re.findall(rb"^- *(?:op|backward_op|func) *:", path.read_bytes(), re.M)) for path in paths)


def generate(options: argparse.Namespace, folder: Path) -> None:
    """Into an empty folder. The outputs differ: torchgen writes glue, and opgen declarations and YAML."""
    files = [options.folder.absolute() / name for name in ("ops.yaml", "backward.yaml")]
    torchgen = find_spec("torchgen")
    if torchgen is None or torchgen.origin is None:
        sys.exit("torchgen comes with PyTorch: pip install torch")
    aten = Path(torchgen.origin).parent / "packaged" / "ATen"
    ours, theirs = [], []
    for run in range(options.runs):
        ours.append(cost([*OPGEN, "generate", *files, "--out", f"ours{run}"], folder))
        places = ["--source-path", aten, "--install-dir", f"theirs{run}", "--aoti-install-dir", f"aoti{run}"]
        theirs.append(cost([sys.executable, "-m", "torchgen.gen", *places], folder))
    count, functions = entries(files), entries([aten / "native" / "native_functions.yaml"])
    print(f"opgen generate, {count} entries  {median(ours)}")
    print(f"torchgen, {functions} functions     {median(theirs)}")
    print(f"an entry against a function  {ratio(median(theirs), median(ours), count / functions)}")


SPEC = """\
- op: {name}
  args: (Tensor x, float beta = 1.0)
  output: Tensor(out)
  kernel:
    dtypes: [{dtypes}]
  compute: |
    {formula}
  backward: auto
"""
EXTENSION = """\
#include <cmath>
#include "paddle/extension.h"

constexpr double kScale = SCALE;

std::vector<paddle::Tensor> Forward(const paddle::Tensor& x, float beta) {
  auto out = paddle::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.type(), "gate", ([&] {
    const data_t* in = x.data<data_t>();
    data_t* y = out.data<data_t>();
    for (int64_t i = 0, n = x.numel(); i < n; ++i) y[i] = kScale * in[i] / (1 + std::exp(-beta * in[i]));
  }));
  return {out};
}

std::vector<paddle::Tensor> Backward(const paddle::Tensor& x, const paddle::Tensor& grad, float beta) {
  auto out = paddle::empty_like(x);
  PD_DISPATCH_FLOATING_TYPES(x.type(), "gate_grad", ([&] {
    const data_t *in = x.data<data_t>(), *g = grad.data<data_t>();
    data_t* y = out.data<data_t>();
    for (int64_t i = 0, n = x.numel(); i < n; ++i) {
      const data_t s = 1 / (1 + std::exp(-beta * in[i]));
      y[i] = kScale * g[i] * s * (1 + beta * in[i] * (1 - s));
    }
  }));
  return {out};
}

PD_BUILD_OP(gate).Inputs({"X"}).Outputs({"Out"}).Attrs({"beta: float"}).SetKernelFn(PD_KERNEL(Forward));
PD_BUILD_GRAD_OP(gate).Inputs({"X", paddle::Grad("Out")}).Outputs({paddle::Grad("X")})
    .Attrs({"beta: float"}).SetKernelFn(PD_KERNEL(Backward));
"""
PEER = "cpp_extension.load"
LOAD_PADDLE = "import opgen; ops = opgen.load('gate.yaml', target='paddle')"
ONES = "import paddle; x = paddle.ones([4])"
SCRIPTS = {
    PEER: f"{ONES}; ops = paddle.utils.cpp_extension.load('gate', ['gate.cc'], build_directory='extension')",
    "paddle": f"{LOAD_PADDLE}; {ONES}",
    "paddle, imported first": f"{ONES}; {LOAD_PADDLE}",
    "dlpack": "import numpy, opgen; ops = opgen.load('gate.yaml'); x = numpy.ones(4, 'float32')",
}


def edit(options: argparse.Namespace, folder: Path) -> None:
    """One op with its gradient, in float32 and float64. Each run edits a number and checks the result."""
    costs: dict[str, list[Cost]] = {name: [] for name in SCRIPTS}
    (folder / "extension").mkdir()
    # Paddle and tvm-ffi both import PyTorch wherever it is installed.
    start = "import sys; sys.modules['torch'] = None; " * options.without_torch
    scale = 1
    for _ in range(1 + options.runs):
        for name, script in SCRIPTS.items():
            scale += 1
            formula = f"out = {scale}.0 * x * sigmoid(beta * x)"
            (folder / "gate.yaml").write_text(
                SPEC.format(name="gate", dtypes="float32, float64", formula=formula)
            )
            (folder / "gate.cc").write_text(EXTENSION.replace("SCALE", str(scale)))
            check = f"assert float(ops.gate(x, 0.0)[0]) == {scale} / 2"
            costs[name].append(cost([sys.executable, "-c", f"{start}{script}; {check}"], folder))
    for name, (first, *later) in costs.items():
        against = "" if name == PEER else ratio(median(costs[PEER][1:]), median(later))
        print(f"{name:<23}{median(later)}  {against}  (its first build: {first.wall:.0f} s)")


FORMULAS = (
    "out = x * sigmoid(beta * x + {n})",
    "out = where(x > 0, x, beta * expm1(x)) + {n}",
    "out = x * rsqrt(mean(x * x, -1, True) + beta + {n})",
    "out = tanh(x / {n}) * beta",
)


def _growth(
    options: argparse.Namespace, folder: Path, unit: str, texts: Callable[[int], Iterable[str]]
) -> None:
    for size in options.sizes:
        home = folder / str(size)
        (home / "op_specs").mkdir(parents=True)
        for number, formula in enumerate(texts(size)):
            spec = SPEC.format(
                name=f"op{number}", dtypes="float16, bfloat16, float32, float64", formula=formula
            )
            (home / "op_specs" / f"op{number}.yaml").write_text(spec)
        found = median([cost([*OPGEN, "generate", "--out", f"out{n}"], home) for n in range(options.runs)])
        print(f"{size:6} {unit}s {found}  {found.cpu / size * 1000:6.2f} CPU-ms a {unit}", flush=True)


def specs(options: argparse.Namespace, folder: Path) -> None:
    """`generate` on that many different specs, each with four dtypes and two orders of gradients."""
    _growth(options, folder, "spec", lambda size: (FORMULAS[n % 4].format(n=n + 1) for n in range(size)))


def length(options: argparse.Namespace, folder: Path) -> None:
    """`generate` on one formula of that many lines, with two orders of gradients."""

    def formula(size: int) -> list[str]:
        lines = [f"out = out * {1 + n / size} + x" if n % 2 else "out = sin(out)" for n in range(size)]
        return ["\n    ".join(["out = x * beta", *lines])]

    _growth(options, folder, "line", formula)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for function in (generate, edit, specs, length):
        command = commands.add_parser(function.__name__, description=function.__doc__)
        command.add_argument("--runs", type=int, default=1 if function in (specs, length) else 3)
        command.set_defaults(function=function)
        if function is generate:
            command.add_argument("folder", type=Path, help="the folder that holds ops.yaml and backward.yaml")
        elif function is edit:
            command.add_argument("--without-torch", action="store_true", help="as if it were not installed")
        else:
            command.add_argument("sizes", type=int, nargs="+")
    options = parser.parse_args()
    compileall.compile_dir(Path(opgen.__file__).parent, quiet=1)  # as pip does, and did for the peers
    with tempfile.TemporaryDirectory() as folder:
        options.function(options, Path(folder))


if __name__ == "__main__":
    main()
