"""The ops of op_specs/ that have GPU kernels."""

from functools import cache
from pathlib import Path

from opgen.build.builder import read_specs

SPECS = Path(__file__).parents[2] / "op_specs"
FIVE = ("dropout", "full_like", "fused_elemwise_activation", "gumbel_softmax", "uniform")


@cache
def specs():
    return read_specs([SPECS])


def names():
    forward = [op for op in specs().ops if op.compute and not op.forward]
    return sorted(op.name for op in forward if any(b.name == "gpu" and b.dtypes for b in op.backends))
