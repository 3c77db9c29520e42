"""The compilers and frameworks of this machine, and the flags that follow from them."""

import os
import platform
import shlex
import shutil
import subprocess
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from opgen.diagnostics import OpgenError
from opgen.emit.flags import COMMON_FLAGS as COMMON_FLAGS


def words(variable: str, default: str = "") -> tuple[str, ...]:
    try:
        return tuple(shlex.split(os.environ.get(variable) or default))
    except ValueError as error:
        raise OpgenError(f"{variable} is not a valid command line: {error}") from None


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False).stdout


def compiler() -> tuple[str, ...]:
    command = words("CXX", "g++" if shutil.which("g++") else "c++")
    if not shutil.which(command[0]):
        raise OpgenError(f"there is no C++ compiler `{command[0]}`; install g++ 11 or later, or set CXX")
    return command


def launcher() -> tuple[str, ...]:
    return words("OPGEN_LAUNCHER") or words("CMAKE_CXX_COMPILER_LAUNCHER")


def tuning_flags() -> tuple[str, ...]:
    """OPGEN_MARCH names a processor to build for in place of this one."""
    march = os.environ.get("OPGEN_MARCH") or "native"
    # GCC's tuning for Zen spills counters into vector registers, which the loops need.
    return ("-O2", f"-march={march}", "-mtune=generic", *words("OPGEN_CXXFLAGS"))


@cache
def _processor() -> str:
    path = Path("/proc/cpuinfo")
    lines = path.read_text(errors="replace").partition("\n\n")[0].splitlines() if path.exists() else []
    facts = [line for line in lines if line.startswith(("flags", "Features", "model", "CPU part"))]
    return "\n".join([platform.machine(), *platform.libc_ver(), *facts])


@cache
def identity(command: tuple[str, ...]) -> str:
    """All that a binary from this compiler depends on, besides its sources and flags."""
    return output_of(*command, "--version") + _processor()


def package_folder(module: str, requirement: str) -> Path:
    """Found without importing it, which takes seconds."""
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        raise OpgenError(f"this needs the `{module}` package; run `pip install {requirement}`")
    return Path(spec.origin).parent


def package_version(*distributions: str) -> str | None:
    for name in distributions:
        try:
            return version(name)
        except PackageNotFoundError:
            continue
    return None


def tvm_ffi_folder() -> Path:
    return package_folder("tvm_ffi", "apache-tvm-ffi")


def paddle_folder() -> Path:
    return package_folder("paddle", "paddlepaddle==3.3.1")


def framework_identity(target: str) -> str:
    if target == "dlpack":
        return f"{tvm_ffi_folder()} {package_version('apache-tvm-ffi')}"
    library = paddle_folder() / "libs" / "libphi_core.so"
    size = library.stat().st_size if library.exists() else 0
    return f"{library} {size} {package_version('paddlepaddle', 'paddlepaddle-gpu', 'paddlepaddle-xpu')}"


def source_flags() -> tuple[tuple[str, ...], tuple[str, ...]]:
    """For hand-written kernels: compile and link flags for the libraries that Paddle's wheel leaves out."""
    prefixes = [Path(p) for p in (os.environ.get("CONDA_PREFIX"), "/usr/local", "/usr") if p]
    eigen = [p / "include" / "eigen3" for p in prefixes if (p / "include" / "eigen3").is_dir()]
    compile_flags = [
        f"-isystem{folder}" for folder in (*eigen[:1], paddle_folder() / "include" / "third_party")
    ]
    compile_flags.append(f"-I{files('opgen_templates') / 'source_include'}")
    # As in Paddle's own builds: some of its kernels assign between Eigen tensors of different ranks.
    compile_flags.append("-DEIGEN_NO_DEBUG")
    has_blas = any(
        any((p / "include").glob(pattern)) for p in prefixes for pattern in ("cblas.h", "*-linux-gnu/cblas.h")
    )
    if has_blas and (paddle_folder() / "libs" / "libmklml_intel.so").exists():
        link_flags = ("-Wl,--as-needed", "-l:libmklml_intel.so", f"-Wl,-rpath,{paddle_folder() / 'libs'}")
        return (*compile_flags, "-DPADDLE_USE_OPENBLAS"), link_flags
    return tuple(compile_flags), ()
