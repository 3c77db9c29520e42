"""opgen as a stranger installs it, and its output on a machine without it. These need a package index."""

import os
import shutil
import sys
from importlib.resources import files
from pathlib import Path

import pytest

from ship.tools import ROOT, borrow, contents, entry, opgen, run, save

pytestmark = pytest.mark.exhaustive
ALONE = {"PYTHONPATH": ""}


def environment(folder):
    """A new virtual environment's Python, and the start of a command that installs into it."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    python = Path(folder, "bin", "python").absolute()
    return python, (sys.executable, "-m", "pip", "--python", python, "install", "--no-compile")


def repository(folder):
    """What a clone would hold of the package."""
    for name in ("cli", "templates"):
        shutil.copytree(
            ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        run("git", *words, cwd=folder)
    return folder


def test_a_wheel_and_a_git_url_work_in_an_empty_folder(tmp_path):
    source = repository(tmp_path / "dépôt one")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "wheels", source)
    python, install = environment("mon environnement é")
    env = ALONE | {"OPGEN_CACHE": tmp_path / "cache à moi"}
    outputs = []
    for number, origin in enumerate([*Path("wheels").glob("*.whl"), f"git+{source.as_uri()}"]):
        run(*install, origin, env=ALONE)
        work = tmp_path / f"projet été {number}"
        work.mkdir()
        for words in (["new", "my_op"], ["generate"], ["check"], ["doctor"], ["test", "--dtype", "float32"]):
            result = run(python.with_name("opgen"), *words, cwd=work, env=env)
        assert "1 passed, 0 failed" in result.stdout
        outputs.append(contents(work / "generated"))
        run(*install[:5], "uninstall", "--yes", "opgen", env=ALONE)
    assert opgen("generate", work / "op_specs").exit_code == 0
    assert outputs == [contents()] * 2


TRICKY = """\
weights = [1e16, 1.0, -1e16]
assert all(i < j for i, j in zip(x.shape, x.shape[1:]))
out = x * sum(sorted(weights))
"""


@pytest.mark.parametrize("minor", [minor for minor in range(10, 14) if minor != sys.version_info.minor])
def test_every_python_writes_the_same_bytes(minor):
    """OPGEN_PYTHONS may list folders to look in, besides the PATH."""
    python = shutil.which(
        f"python3.{minor}", path=f"{os.environ.get('OPGEN_PYTHONS', '')}:{os.environ['PATH']}"
    )
    if not python or run(python, "-c", "pass", check=False).returncode:
        pytest.skip(f"needs python3.{minor}")
    save(entry(compute=TRICKY, doc="A character of Unicode 15: \U0001fae8."))
    borrow("dropout", "gumbel_softmax", "full_like", "uniform", "layer_norm", "stack")
    packages = ("click", "jinja2", "PyYAML", "tomli")
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--no-compile",
        "--target",
        "site",
        *packages,
    )
    for package in ("opgen", "opgen_templates"):
        Path("site", package).symlink_to(str(files(package)))
    run(python, "-m", "opgen", "generate", "--out", "theirs", env={"PYTHONPATH": "site"})
    assert opgen("generate").exit_code == 0 and contents("theirs") == contents()
    save(entry(compute="out = x" + " + x" * 200_000))
    assert (
        "compute-limit"
        in run(python, "-m", "opgen", "generate", env={"PYTHONPATH": "site"}, check=False).stderr
    )


@pytest.fixture
def generated():
    """Its first op has the name of one of Paddle's."""
    args = "(Tensor x, float temperature = 2.0)"
    ours = entry("gumbel_softmax", "out = x * x * temperature", args, doc="Squares x.", backward="auto")
    save(ours, entry("OFF"), entry("left_out"))
    assert opgen("generate", "--out", "généré ici").exit_code == 0
    return Path("généré ici").absolute()


USE = """
import importlib.util, inspect
import numpy as np
import opgen_ops as ops

assert importlib.util.find_spec("opgen") is None
x = np.arange(100, dtype="float32")
assert (ops.gumbel_softmax(x) == x * x * 2).all() and (ops.OFF(x) == x * 2).all()
assert ops.gumbel_softmax.__doc__.startswith("Squares x.")
assert inspect.signature(ops.gumbel_softmax).parameters["temperature"].annotation is float
best = ops._library.best_level
assert best(["baseline", "x86-64-v3", "x86-64-v4"], {"sse2", "avx"}) == "baseline"
print(ops._library.path)
try:
    ops.left_out(x)
except RuntimeError as error:
    print(error)
"""


def test_pip_installs_the_output_without_opgen(generated):
    python, install = environment("sans opgen é")
    levels = "baseline,x86-64-v3" if "avx2" in Path("/proc/cpuinfo").read_text() else "baseline"
    run(*install, generated, env=ALONE | {"OPGEN_OPS": "gumbel_softmax,OFF", "OPGEN_LEVELS": levels})
    best = run(python, "-c", USE, env=ALONE).stdout
    assert f"_{levels.split(',')[-1]}.so" in best and "left_out is not compiled" in best
    baseline = run(python, "-c", USE, env=ALONE | {"OPGEN_LEVEL": "baseline"}).stdout.split("\n")[0]
    assert baseline.endswith("_baseline.so")
    code = run("objdump", "-d", baseline).stdout
    assert "%ymm" not in code and "%zmm" not in code
    Path("typed.py").write_text("import opgen_ops\nopgen_ops.gumbel_softmax(0, temperature='hot')\n")
    report = run(
        sys.executable, "-m", "mypy", "--python-executable", python, "typed.py", env=ALONE, check=False
    )
    assert '"temperature" to "gumbel_softmax" has incompatible type "str"' in report.stdout
    assert opgen("check", "--out", generated).exit_code == 0


IN_PADDLE = """
import opgen_ops as ops, paddle
x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
out = ops.gumbel_softmax(x)
out.sum().backward()
assert (out.tolist(), x.grad.tolist()) == ([2, 8], [4, 8])
assert abs(float(paddle.nn.functional.gumbel_softmax(x).sum()) - 1) < 1e-5
from opgen_ops.composite.gumbel_softmax import gumbel_softmax_decomp
assert gumbel_softmax_decomp(x, 3.0).tolist() == [3, 12]
from opgen.runtime.paddle_ops import Runtime
try:
    Runtime("another.so")
except RuntimeError as error:
    print(error)
"""


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_cmake_builds_the_output_for_paddle(generated):
    pytest.importorskip("paddle")
    options = ["-DOPGEN_TARGET=paddle", "-DOPGEN_LEVELS=baseline", f"-DPython_EXECUTABLE={sys.executable}"]
    unknown = run("cmake", "-S", generated, "-B", "build", *options, "-DOPGEN_OPS=nope", check=False)
    assert "There is no op `nope`" in unknown.stderr
    run("cmake", "-S", generated, "-B", "build", *options, "-DOPGEN_OPS=gumbel_softmax")
    run("cmake", "--build", "build")
    run("cmake", "--install", "build", "--prefix", Path("site").absolute())
    assert "use a new process" in run(sys.executable, "-c", IN_PADDLE, cwd="site").stdout
