"""The CUDA toolkit, driver and devices of this machine."""

import ctypes
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from opgen.build import toolchain
from opgen.build.cache import digest
from opgen.build.jobs import OUTPUT, SOURCE, Job, included
from opgen.diagnostics import OpgenError
from opgen.emit.flags import COMMON_FLAGS, CUDA_FLAGS

DEFAULT_ARCH = "sm_90"  # where there is no GPU to ask
_OLDEST = (12, 1)  # the first to take kernel parameters of over 4 KB
_NO_DEVICE, _MAJOR, _MINOR = 100, 75, 76  # as the driver numbers them
_BUILD_ANYWAY = "`opgen build --device gpu` needs only nvcc"


class Device(NamedTuple):
    name: str
    arch: str


class Toolkit(NamedTuple):
    version: tuple[int, int]
    include: Path
    runtime: Path  # the shared library


def find_nvcc() -> Path | None:
    """CUDACXX wins, then CUDA_HOME, the PATH and the usual place."""
    if named := os.environ.get("CUDACXX"):
        candidates = [named]
    else:
        homes = [os.environ.get(variable) for variable in ("CUDA_HOME", "CUDA_PATH")]
        candidates = [*(f"{home}/bin/nvcc" for home in homes if home), "nvcc", "/usr/local/cuda/bin/nvcc"]
    return next((Path(found).absolute() for name in candidates if (found := shutil.which(name))), None)


def require_nvcc() -> Path:
    if (nvcc := find_nvcc()) is None:
        raise OpgenError(
            "there is no nvcc, which GPU kernels are compiled with; install the CUDA toolkit "
            f"{_OLDEST[0]}.{_OLDEST[1]} or later, and put nvcc on the PATH or set CUDACXX"
        )
    return nvcc


@cache
def toolkit(nvcc: Path) -> Toolkit:
    """Asks nvcc where it lives, since what is on the PATH may be a link or a script."""
    release = re.search(r"release (\d+)\.(\d+)", toolchain.identity((str(nvcc),)))
    version = (int(release[1]), int(release[2])) if release else (0, 0)
    if version < _OLDEST:
        raise OpgenError(f"{nvcc} is not nvcc {_OLDEST[0]}.{_OLDEST[1]} or later; set CUDACXX to one that is")
    steps = subprocess.run(
        [nvcc, "--dryrun", "-E", "none.cu"], capture_output=True, text=True, errors="replace", check=False
    ).stderr
    named = re.findall(r'"-I([^"]+)"', steps) + [f"{top}/include" for top in re.findall(r" TOP=(.+)", steps)]
    for include in (Path(folder).resolve() for folder in (*named, "/usr/include")):
        libraries = [
            path
            for folder in ("lib64", "lib", "lib/*-linux-gnu")
            for path in sorted(include.parent.glob(f"{folder}/libcudart.so*"))
        ]
        if libraries and (include / "cuda_runtime.h").exists():
            return Toolkit(version, include, libraries[0])
    raise OpgenError(f"the toolkit of {nvcc} lacks cuda_runtime.h or libcudart.so; install the CUDA runtime")


def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def _ask(function: "ctypes._NamedFuncPointer", *args: int) -> int:
    answer = ctypes.c_int()
    function(ctypes.byref(answer), *args)  # a failure leaves 0
    return answer.value


def _devices() -> list[Device]:
    driver = _driver()
    if driver is None or driver.cuInit(0) != 0:
        return []
    found = []
    for number in range(_ask(driver.cuDeviceGetCount)):
        device, name = _ask(driver.cuDeviceGet, number), ctypes.create_string_buffer(256)
        driver.cuDeviceGetName(name, len(name), device)
        major, minor = (_ask(driver.cuDeviceGetAttribute, part, device) for part in (_MAJOR, _MINOR))
        found.append(Device(name.value.decode(errors="replace"), f"sm_{major}{minor}"))
    return found


def devices() -> list[str]:
    return [f"{device.name} ({device.arch})" for device in _devices()]


def require_device(target: str) -> None:
    """Names the first thing that keeps GPU kernels from running here."""
    version = toolkit(require_nvcc()).version
    if (driver := _driver()) is None:
        raise OpgenError(
            f"there is no NVIDIA driver (libcuda.so.1), so no GPU kernel can run; {_BUILD_ANYWAY}"
        )
    if (status := driver.cuInit(0)) not in (0, _NO_DEVICE):
        raise OpgenError(f"the NVIDIA driver did not start (error {status}); see what `nvidia-smi` says")
    if not devices():
        raise OpgenError(f"the NVIDIA driver sees no GPU; check CUDA_VISIBLE_DEVICES. {_BUILD_ANYWAY}")
    if (supported := _ask(driver.cuDriverGetVersion) // 1000) < version[0]:
        raise OpgenError(
            f"the NVIDIA driver runs CUDA {supported}, but nvcc is of CUDA {version[0]}; "
            "update the driver, or set CUDACXX to an older nvcc"
        )
    if target == "paddle" and not _paddle_has_gpu():
        raise OpgenError(f"this Paddle is not built for CUDA; install paddlepaddle-gpu. {_BUILD_ANYWAY}")


def _paddle_has_gpu() -> bool:
    version = toolchain.paddle_folder() / "version" / "__init__.py"
    return bool(re.search(r"^cuda_version\s*=\s*['\"]\d", version.read_text(encoding="utf-8"), re.MULTILINE))


def _archs(arch: str | None) -> list[str]:
    if arch is None:
        return sorted({device.arch for device in _devices()}) or [DEFAULT_ARCH]
    matches = [re.fullmatch(r"(?:sm_)?(\d{1,2})\.?(\d[af]?)", word.strip()) for word in arch.split(",")]
    if not all(match and int(match[1]) >= 7 for match in matches):
        raise OpgenError(f"`{arch}` is no GPU architecture from sm_70 on; write it as sm_90, or sm_80,sm_90")
    return sorted({f"sm_{match[1]}{match[2]}" for match in matches if match})


class Cuda:
    def __init__(self, arch: str | None = None) -> None:
        nvcc = require_nvcc()
        self.toolkit = toolkit(nvcc)
        host = toolchain.compiler()[-1]
        self.command = (
            str(nvcc),
            f"-ccbin={host}",
            *CUDA_FLAGS,
            *(f"-gencode=arch=compute_{name[3:]},code={name}" for name in _archs(arch)),
            f"-Xcompiler={','.join(flag for flag in COMMON_FLAGS if not flag.startswith('-std'))}",
            *toolchain.words("OPGEN_NVCCFLAGS"),
        )
        self.identity = digest(self.command, toolchain.identity((str(nvcc),)), toolchain.identity((host,)))
        self.host_flags: tuple[str, ...] = (f"-idirafter{self.toolkit.include}",)
        # The shared runtime, since one library registers a kernel and another sizes its launch.
        self.link_flags: tuple[str, ...] = (
            str(self.toolkit.runtime),
            f"-Wl,-rpath,{self.toolkit.runtime.parent}",
        )

    def compile(
        self,
        source: str,
        files: Mapping[str, str],
        flags: Sequence[str],
        owner: str = "",
        extra: object = None,
    ) -> Job:
        # The planner runs on every call. A core's host code is mostly checks, and slow to optimise.
        level = "-O1" if source.startswith("opgen/cores/") else "-O2"
        command = (*self.command, level, "-I.", *flags, "-c", SOURCE, "-o", OUTPUT)
        paddle = "-DPADDLE_WITH_CUDA" in flags and toolchain.framework_identity("paddle")
        return Job(
            Path(source).stem,
            ".o",
            command,
            digest(self.identity, paddle, extra),
            source,
            included(source, files),
            toolchain.launcher(),
            owner,
        )

    def paddle_flags(self, more: Sequence[Path] = ()) -> tuple[str, ...]:
        """For phi's GPU headers, which include those of CUDA's libraries. `more` are the user's folders."""
        # A GPU build of Paddle brings those libraries as wheels.
        wheels = toolchain.paddle_folder().parent / "nvidia"
        folders = [self.toolkit.include, *more, *sorted(wheels.glob("*/include")), Path("/usr/include")]
        wanted = ("cublas_v2.h", "cudnn.h", "cufft.h", "curand.h", "cusolverDn.h", "cusparse.h")
        homes = {name: next((f for f in folders if (f / name).exists()), None) for name in wanted}
        if missing := [name for name, home in homes.items() if home is None]:
            raise OpgenError(
                f"Paddle's GPU headers need {', '.join(missing)}; install paddlepaddle-gpu, "
                "or name a folder that has them with -I"
            )
        used = [folder for folder in dict.fromkeys(folders[:-1]) if folder in (folders[0], *homes.values())]
        # From CUDA 13 on, Thrust has a folder that only nvcc knows by itself.
        used += self.toolkit.include.glob("cccl")
        return ("-DPADDLE_WITH_CUDA", *(f"-I{folder}" for folder in used))

    def paddle_libraries(self) -> tuple[str, ...]:
        if not _paddle_has_gpu():
            # Such a library shows that the code compiles; only a GPU build has what it calls.
            return (*self.link_flags, "-Wl,-z,undefs")
        extra = ["-lphi_gpu"] * (toolchain.paddle_folder() / "libs" / "libphi_gpu.so").exists()
        return (*self.link_flags, *extra)
