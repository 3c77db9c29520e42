"""Ops from a formula and a signature."""

import json
import tempfile
import textwrap
import zlib
from pathlib import Path

import opgen
from ship.tools import ROOT, entry

SPECS = ROOT / "op_specs"
FIVE = ["dropout", "full_like", "fused_elemwise_activation", "gumbel_softmax", "uniform"]

_folder = tempfile.TemporaryDirectory()


def spec(compute, args="(Tensor x)", dtypes=("float32",), more=(), name=None, **keys):
    """The name and the file of an op. Paddle takes a name once, so each formula has its own."""
    name = name or f"made{zlib.crc32(repr((compute, args, dtypes, keys)).encode())}"
    own = entry(name, textwrap.dedent(compute).strip(), args, kernel={"dtypes": list(dtypes)}, **keys)
    path = Path(_folder.name, f"{name}.yaml")
    path.write_text(json.dumps([own, *more], indent=1))
    return name, path


def make(*args, target="dlpack", **keys):
    name, path = spec(*args, **keys)
    return opgen.load(path, target)[name]
