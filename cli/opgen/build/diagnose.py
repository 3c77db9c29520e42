"""What this machine has for building and running ops, and what it lacks."""

import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from opgen.build import jobs, toolchain
from opgen.build.cache import Cache
from opgen.diagnostics import OpgenError

_PROBE = "#include <omp.h>\n#include <string_view>\nint Threads() { return omp_get_max_threads(); }\n"


class Finding(NamedTuple):
    what: str
    found: str  # empty if it is missing
    remedy: str = ""
    required: bool = False


def _compiler() -> str:
    command = toolchain.compiler()
    flags = (*toolchain.COMMON_FLAGS, *toolchain.tuning_flags(), "-fopenmp", "-shared")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.cc").write_text(_PROBE)
        result = subprocess.run(
            [*command, *flags, "probe.cc"], cwd=folder, capture_output=True, text=True, errors="replace"
        )
    if result.returncode:
        reason = next((line for line in result.stderr.splitlines() if "error" in line), result.stderr.strip())
        remedy = "install g++ 11 or later, or set CXX"
        raise OpgenError(f"`{shlex.join(command)}` cannot build C++17 with OpenMP ({reason}); {remedy}")
    return toolchain.output_of(*command, "--version").partition("\n")[0] or command[0]


def _cache() -> str:
    folder = Cache().folder
    with tempfile.TemporaryFile(dir=folder):
        used = sum(path.stat().st_size for path in folder.glob("*.*"))
    return f"{folder} ({used >> 20} MB used, {shutil.disk_usage(folder).free >> 20:,} MB free)"


def _processor() -> str:
    cores, flags = jobs.parallel_jobs(), shlex.join(toolchain.tuning_flags())
    return f"{platform.machine()}, {cores} job{'s' * (cores > 1)} at a time, {flags}"


def _required(what: str, probe: Callable[[], str]) -> Finding:
    try:
        return Finding(what, probe(), required=True)
    except (OpgenError, OSError) as error:
        return Finding(what, "", str(error), required=True)


def _package(what: str, use: str, *distributions: str, required: bool = False) -> Finding:
    names = [name.partition("==")[0] for name in distributions]
    remedy = f"{use}: pip install {distributions[0]}"
    return Finding(what, toolchain.package_version(*names) or "", remedy, required)


def _gpu() -> Iterator[Finding]:
    from opgen.build import cuda

    nvcc = cuda.find_nvcc()
    release = toolchain.output_of(str(nvcc), "--version").partition("release ")[2] if nvcc else ""
    found = f"{release.partition(',')[0]} at {nvcc}" if nvcc else ""
    yield Finding("nvcc", found, "to build with --device gpu: install the CUDA toolkit")
    yield Finding("GPU", ", ".join(cuda.devices()), "to run with --device gpu; building needs none")


def examine() -> Iterator[Finding]:
    """No framework is imported, so a broken one cannot stop this."""
    yield Finding(
        "opgen",
        f"{toolchain.package_version('opgen')} on Python {platform.python_version()}, {sys.executable}",
    )
    yield _required("C++ compiler", _compiler)
    yield _required("builds", _processor)
    if launcher := toolchain.launcher():
        found = shlex.join(launcher) if shutil.which(launcher[0]) else ""
        yield Finding("launcher", found, f"install `{launcher[0]}`, or unset OPGEN_LAUNCHER", required=True)
    yield _required("cache", _cache)
    yield _package("ninja", "to build", "ninja", required=True)
    yield _package("tvm-ffi", "for --target dlpack", "apache-tvm-ffi", required=True)
    yield _package("NumPy", "to run and test ops", "numpy", required=True)
    yield _package(
        "Paddle", "for --target paddle", "paddlepaddle==3.3.1", "paddlepaddle-gpu", "paddlepaddle-xpu"
    )
    yield _package("PyTorch", "to call ops on its tensors", "torch")
    yield _package("CuPy", "to call ops on its arrays", "cupy-cuda13x", "cupy-cuda12x", "cupy")
    yield from _gpu()
