"""The CPU runtime under sanitizers, for other processors, and against its stated error bounds."""

import platform
import re
import shutil

import pytest

from compiler.making import SPECS
from opgen.emit.flags import COMMON_FLAGS
from ship.tools import ROOT, opgen, process, run

pytestmark = pytest.mark.exhaustive
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="builds for x86-64")


def passes(name, dtype, env):
    output = process("test", SPECS, "--op", name, "--dtype", dtype, env=env).stdout
    return f"{name}: ok" in output


@pytest.mark.parametrize("name", ["softmax", "stack"])
def test_under_the_sanitizers(name):
    env = {"OPGEN_CXXFLAGS": "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all"}
    process("build", SPECS, "--op", name, env=env)
    # The sanitizer must come first, and must find the C++ library to catch exceptions.
    first = [run("g++", f"-print-file-name={file}").stdout.strip() for file in ("libasan.so", "libstdc++.so")]
    assert passes(name, "float32", env | {"LD_PRELOAD": " ".join(first), "ASAN_OPTIONS": "detect_leaks=0"})


@on_x86
@pytest.mark.parametrize("march", ["x86-64", "x86-64-v3"])
@pytest.mark.parametrize(("name", "dtype"), [("gumbel_softmax", "float16"), ("gelu", "bfloat16")])
def test_on_older_processors(march, name, dtype):
    assert passes(name, dtype, {"OPGEN_MARCH": march})


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-g++"), reason="needs g++-aarch64-linux-gnu")
def test_cross_compiles_for_aarch64(tmp_path):
    assert (
        opgen("generate", SPECS / "gumbel_softmax.yaml", SPECS / "gelu.yaml", "--out", tmp_path).exit_code
        == 0
    )
    sources = [f"cores/{name}.cc" for name in ("gumbel_softmax", "gelu_grad")]
    sources = [
        *(tmp_path / "opgen" / name for name in sources),
        *(tmp_path / "opgen/runtime/cpu").glob("*.cc"),
    ]
    run("aarch64-linux-gnu-g++", *COMMON_FLAGS, "-O1", "-I", tmp_path, "-c", *sources, cwd=tmp_path)
    assert (tmp_path / "gelu_grad.o").read_bytes()[18] == 183  # the ELF header's machine


@on_x86
def test_the_math_functions_keep_their_stated_bounds(tmp_path):
    _, section = (ROOT / "docs/speed.md").read_text().split("## Math functions")
    bounds = dict(re.findall(r"^\| `(\w+)` \| ([\d.]+) \|", section, re.MULTILINE))
    assert opgen("generate", SPECS / "relu.yaml", "--out", tmp_path).exit_code == 0
    source, program = ROOT / "benchmarks/vector_math.cc", tmp_path / "math"
    run("g++", *COMMON_FLAGS, "-O2", "-march=native", "-I", tmp_path, source, "-o", program, "-lmvec")
    found = dict(re.findall(r"^(\w+) +(\S+) ulp", run(program, 251).stdout, re.MULTILINE))
    assert found.keys() == bounds.keys() and len(found) == 6
    assert all(float(found[name]) <= float(bounds[name]) for name in found), found
