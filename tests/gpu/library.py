"""The ops of op_specs/ that have GPU kernels, and a few that use every primitive."""

from functools import cache
from pathlib import Path

from opgen.build.builder import read_specs

SPECS = Path(__file__).parents[2] / "op_specs"
PATHS = [SPECS, Path(__file__).parent / "fixtures/primitives.yaml"]
FIVE = ("dropout", "full_like", "fused_elemwise_activation", "gumbel_softmax", "uniform")


@cache
def specs():
    return read_specs(PATHS)


def names():
    forward = [op for op in specs().ops if op.compute and not op.forward]
    return sorted(op.name for op in forward if any(b.name == "gpu" and b.dtypes for b in op.backends))
