"""Small specs, and ways to run opgen on them."""

import json
import os
import resource
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from click.testing import CliRunner

from opgen.commands import main

ROOT = Path(__file__).parents[2]
HANG_SECONDS = 900


def entry(name="twice", compute="out = x * 2", args="(Tensor x)", **keys):
    start = {"op": name, "args": args, "output": "Tensor(out)", "kernel": {"dtypes": ["float32"]}}
    return {key: value for key, value in (start | {"compute": compute} | keys).items() if value is not None}


def save(*entries, folder="op_specs"):
    """Writes a file for each entry, with a key a line."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    for one in entries:
        lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in one.items()]
        name = one.get("op") or one["backward_op"]
        Path(folder, f"{name}.yaml").write_text("- " + "\n  ".join(lines) + "\n", encoding="utf-8")


def borrow(*names):
    """Copies ops of the library, with their `source` files."""
    Path("op_specs").mkdir(exist_ok=True)
    for name in names:
        shutil.copy(ROOT / f"op_specs/{name}.yaml", "op_specs")
        if (ROOT / "op_specs" / name).is_dir():
            shutil.copytree(ROOT / "op_specs" / name, Path("op_specs", name))


def opgen(*words):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)


def findings(*words):
    return json.loads(opgen("check", "--format", "json", *words).stdout)


def run(*command, env=None, check=True, **keywords):
    result = subprocess.run(
        [str(word) for word in command],
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
        **keywords,
    )
    assert not (check and result.returncode), result.stdout[-3000:] + result.stderr[-3000:]
    return result


def process(*words, **keywords):
    return run(sys.executable, "-m", "opgen", *words, **keywords)


def python(code, **keywords):
    return run(sys.executable, "-c", textwrap.dedent(code), **keywords)


def capped(**limits):
    """For `preexec_fn`: capped(AS=...) sets RLIMIT_AS."""

    def apply():
        for name, value in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))

    return apply


def contents(folder="generated"):
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
