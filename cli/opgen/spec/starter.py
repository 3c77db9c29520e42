"""The first spec of a new op."""

import keyword
import re
from pathlib import Path

from opgen.diagnostics import OpgenError
from opgen.emit.writer import write_atomic
from opgen.spec.load import is_spec_name, load_specs
from opgen.spec.schema import schema_text
from opgen.spec.signature import NAME

SCHEMA_FILE = "opgen.schema.json"

_STARTER = """\
# yaml-language-server: $schema=./{schema}
- op: {name}
  doc: Multiplies x by the sigmoid of beta times x.
  args: (Tensor x, float beta = 1.0)
  output: Tensor(out)
  kernel:
    dtypes: [float16, bfloat16, float32, float64]
    backends: [cpu, gpu]
  compute: |
    out = x * sigmoid(beta * x)
  backward: auto
"""


def create_spec(name: str, folder: Path) -> Path:
    """Writes the spec, and the schema that it links if that is not there yet. Nothing is overwritten."""
    if not re.fullmatch(NAME, name) or keyword.iskeyword(name) or name[0] == "_" or not is_spec_name(name):
        raise OpgenError(f"{name!r} cannot name an op; use letters, digits and `_`, as in `add_rms_norm`")
    path = folder / f"{name}.yaml"
    if path.exists() or path.is_symlink():
        raise OpgenError(f"{path} exists already")
    for op in load_specs([folder]).ops if folder.exists() else ():
        if op.name == name:
            raise OpgenError(f"`{name}` is defined already, at {op.span}")
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / SCHEMA_FILE).exists():
        write_atomic(folder / SCHEMA_FILE, schema_text().encode())
    write_atomic(path, _STARTER.format(schema=SCHEMA_FILE, name=name).encode())
    return path
