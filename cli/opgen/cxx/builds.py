"""Paddle's usual builds, to tell which registrations are ever compiled together."""

import re
from functools import lru_cache

from opgen.cxx.macros import Preprocessor, define
from opgen.cxx.registrations import ALL_BACKENDS, Condition, Registration
from opgen.cxx.tokens import CxxError, tokenize_text

# Each build has its own switches, every other `PADDLE_WITH_*` feature, and recent versions of its libraries.
BUILDS = {
    "cpu": "",
    "cuda": "PADDLE_WITH_(CUDA|CUTLASS|NCCL|CUDNN.*|FLASHATTN.*)|__NVCC__|__CUDACC__|(CUDA|CUDNN|NCCL)_.*",
    "rocm": "PADDLE_WITH_(HIP|RCCL|FLASHATTN.*)|__HIPCC__|HIP_VERSION.*",
    "xpu": "PADDLE_WITH_XPU(?!_KP).*",
    "xpu_kp": "PADDLE_WITH_XPU.*|__xpu__",
    "custom": "PADDLE_WITH_CUSTOM_(DEVICE|KERNEL)",
}
_ANY_SWITCH = re.compile(
    "|".join(filter(None, BUILDS.values())) + "|PADDLE_WITH_(IPU|MLU|ASCEND.*|MUSA|MCCL|ARM)"
)
_FEATURE = re.compile(r"PADDLE_WITH_|\w+_VERSION")
_DEVICES = {"cpu": "cpu", "gpu": "gpu", "gpudnn": "gpu", "xpu": "xpu"}
_BUILDS_OF = {"cpu": tuple(BUILDS), "gpu": ("cuda", "rocm"), "xpu": ("xpu", "xpu_kp")}


@lru_cache(maxsize=4096)
def _holds(condition: Condition, build: str) -> bool:
    definitions = []
    for name, bracket in re.findall(r"\b([A-Za-z_]\w*)(\(?)", condition.test):
        on = re.fullmatch(BUILDS[build], name) if _ANY_SWITCH.fullmatch(name) else _FEATURE.match(name)
        if bracket and name != "defined":
            definitions.append(f"{name}(...) {int(bool(on))}")
        elif on:
            definitions.append(f"{name} 999999999")
    try:
        directive = tokenize_text(f"#if {condition.test}")[0]
        return Preprocessor(define(*definitions)).holds(directive) == condition.holds
    except CxxError:
        return True


def device_builds(registration: Registration) -> list[tuple[str, str]]:
    """Each (device, build) that has the kernel. KPS and GPUDNN kernels are the GPU's; oneDNN stands apart."""
    backend = registration.backend.lower()
    if registration.backend == ALL_BACKENDS:
        pairs = [(device, build) for device, builds in _BUILDS_OF.items() for build in builds]
    elif backend == "kps":
        pairs = [("gpu", "cuda"), ("gpu", "rocm"), ("xpu", "xpu_kp")]
    elif backend in _DEVICES:
        pairs = [(_DEVICES[backend], build) for build in _BUILDS_OF[_DEVICES[backend]]]
    else:
        pairs = [(registration.backend, "cpu" if backend == "onednn" else "custom")]
    return [pair for pair in pairs if all(_holds(test, pair[1]) for test in registration.conditions)]
