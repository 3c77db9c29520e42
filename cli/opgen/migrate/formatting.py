"""Lays migrated C++ out as Paddle does."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from clang_format import get_executable

from opgen.diagnostics import OpgenError
from opgen.migrate.report import Migrated

# Paddle's own style.
_STYLE = "{BasedOnStyle: Google, BinPackArguments: false, BinPackParameters: false, IncludeBlocks: Preserve}"


def format_sources(ops: Sequence[Migrated]) -> None:
    """Lays the C++ out again, since rewriting changes its indentation and the length of its lines."""
    sources = [(op, name) for op in ops for name in op.files if not name.endswith(".yaml")]
    if not sources:
        return
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.cc") for index in range(len(sources))]
        for (op, name), path in zip(sources, paths, strict=True):
            path.write_bytes(op.files[name].encode())
        command = [get_executable("clang-format"), "-i", f"--style={_STYLE}", *paths]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            raise OpgenError(f"clang-format failed: {done.stderr.strip()[:500]}")
        for (op, name), path in zip(sources, paths, strict=True):
            op.files[name] = path.read_bytes().decode()
