"""Times the library's CPU kernels through both targets, beside Paddle, PyTorch and torch.compile.

python benchmarks/kernels.py --json kernels.json --plot kernels.png
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from peers import PEERS, map_arrays

import opgen
from opgen.verify import bench, bench_report
from opgen.verify.cases import laid_out
from opgen.verify.timing import geometric_mean

SPECS = Path(__file__).parents[1] / "op_specs"

# The shape, the dtype, and how the inputs lie in memory.
CASES = {
    "tiny": ((8, 64), "float32", "dense"),
    "cache": ((256, 512), "float32", "dense"),
    "cache-bf16": ((256, 512), "bfloat16", "dense"),
    "large": ((4096, 4096), "float32", "dense"),
    "large-bf16": ((8192, 4096), "bfloat16", "dense"),
    "cache-f16": ((256, 512), "float16", "dense"),
    "cache-f64": ((256, 512), "float64", "dense"),
    "odd": ((331, 397), "float32", "dense"),
    "short-rows": ((16384, 8), "float32", "dense"),
    "long-rows": ((2, 262144), "float32", "dense"),
    "transposed": ((256, 512), "float32", "transposed"),
    "stepped": ((256, 512), "float32", "stepped"),
    "first-axis": ((256, 512), "float32", "dense"),
    "row-broadcast": ((256, 512), "float32", "dense"),
    "column-broadcast": ((256, 512), "float32", "dense"),
}


def changes(case, peer, arguments):
    """What a case changes in an op's typical arguments. None where the op has nothing of the kind."""
    if case == "first-axis":
        axis = arguments.get("axis")
        if axis not in (-1, [-1]) or "y" in arguments:
            return None
        labels = {"label": np.zeros_like(arguments["input"][:1], "int64")} if "label" in arguments else {}
        return {"axis": [0] if axis == [-1] else 0, **labels}
    if case.endswith("broadcast"):
        if not peer.broadcasts:
            return None
        y = arguments["y"]
        return {"y": (y[0] if case == "row-broadcast" else y[:, :1]).copy()}
    return {}


def subject(name, loaded, case, with_compile):
    peer, (shape, dtype, layout) = PEERS[name], CASES[case]
    typical = peer.arguments(shape, dtype, np.random.default_rng(0))
    if (changed := changes(case, peer, typical)) is None:
        return None
    arguments = map_arrays(typical | changed, lambda x: laid_out(x, layout))
    contenders = bench.our_contenders(loaded, name) | {"torch": bench.Contender("torch", peer.torch)}
    if peer.paddle:
        contenders["paddle built-in"] = bench.Contender("paddle", peer.paddle)
    if with_compile:
        contenders["torch.compile"] = bench.compiled(peer.torch)
    firsts = {
        key: value[0] if isinstance(value, list) and value else value for key, value in arguments.items()
    }
    floats = [key for key, x in firsts.items() if isinstance(x, np.ndarray) and "float" in x.dtype.name]
    graded = [key for key in floats if peer.orders and key not in peer.constant]
    first = int(name == "cross_entropy_with_softmax")  # its softmax has no gradient
    return bench.Subject(name, case, dtype, arguments, contenders, graded, peer.random, first)


def table(found):
    """A row for each case: geometric means and the least ratio, by target and direction."""
    for case, threads in dict.fromkeys((t.case, t.threads) for t in found):
        own = [t for t in found if (t.case, t.threads) == (case, threads)]
        cells = [case, str(threads), str(len({t.op for t in own}))]
        for target, direction in product(bench.OURS, ("forward", "backward")):
            ratios = [ratio for ratio, _ in bench_report.ratios(own, target, direction)]
            cells.append(f"{geometric_mean(ratios):.2f} ({ratios[0]:.2f})" if ratios else "")
        yield f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", nargs="+", default=list(PEERS), choices=PEERS, metavar="OP")
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--targets", nargs="+", default=list(bench.OURS), choices=bench.OURS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 0], help="0 is all")
    parser.add_argument("--no-compile", action="store_true", help="torch.compile takes seconds for each case")
    parser.add_argument("--seconds", type=float, default=0.2)
    parser.add_argument("--json", type=Path)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    loaded = {target: opgen.load(SPECS, target, ops=options.ops) for target in options.targets}
    found = []
    for wanted in options.threads:
        threads = bench.set_threads(wanted, True)
        for case in options.cases:
            for name in options.ops:
                call = subject(name, loaded, case, not options.no_compile)
                for timing in bench.timings(call, threads, options.seconds) if call else ():
                    print(bench_report.line(timing), flush=True)
                    found.append(timing)
    print(*table(found), *bench_report.summary(found), sep="\n")
    if options.json:
        bench_report.write_json(found, options.json)
    if options.plot:
        bench_report.plot(found, options.plot)


if __name__ == "__main__":
    main()
