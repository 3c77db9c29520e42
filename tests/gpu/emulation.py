"""Builds ops' .cu files with g++ against the emulator, and runs them under AddressSanitizer.

The sanitizer must be in a process from its start, so `run` calls a function in a new one.
"""

import ctypes
import importlib
import os
import pickle
import subprocess
import sys
from pathlib import Path
from unittest import mock

from opgen.build import toolchain
from opgen.build.builder import build
from opgen.build.jobs import OUTPUT, SOURCE, Job, included
from opgen.build.recipes import Options
from opgen.emit import tree

HERE = Path(__file__).parent
RUNTIME = "opgen/runtime/gpu"
# Fibers have stacks of their own, which the sanitizer cannot follow.
SANITIZE = ("-fsanitize=address,alignment", "-fno-sanitize-recover=all", "--param=asan-stack=0")


class Emulated:
    """Takes the place of opgen.build.cuda.Cuda."""

    def __init__(self, arch):
        self.cxx = toolchain.compiler()
        self.host_flags = (f"-I{HERE / 'emulator'}",)
        self.link_flags = (SANITIZE[0],)
        self.flags = (*toolchain.COMMON_FLAGS, *SANITIZE, *self.host_flags, "-D__CUDACC__", "-Og", "-w")
        self.identity = toolchain.identity(self.cxx) + (HERE / "emulator/cuda_runtime.h").read_text()
        self.identity += repr(self.flags)

    def compile(self, source, files, flags, owner=""):
        command = (*self.cxx, *self.flags, "-I.", *flags, "-c", "-x", "c++", SOURCE, "-o", OUTPUT)
        return Job(
            Path(source).stem, ".o", command, self.identity, source, included(source, files), (), owner
        )


def build_emulated(paths, names=None, edits=()):
    """Each edit is a file of the GPU runtime, some text in it, and what replaces that."""
    files = dict(tree.cpp_runtime())
    files |= {
        f"{RUNTIME}/{name}": (HERE / "emulator" / name).read_text() for name in ("ptx.h", "emulator.cc")
    }
    # NumPy's arrays are the emulated device's.
    for name, old, new in [("memory.cc", "kCuda = 2", "kCuda = 1"), *edits]:
        assert old in files[f"{RUNTIME}/{name}"]
        files[f"{RUNTIME}/{name}"] = files[f"{RUNTIME}/{name}"].replace(old, new)
    with mock.patch("opgen.build.cuda.Cuda", Emulated), mock.patch.object(tree, "cpp_runtime", lambda: files):
        result = build(paths, Options(device="gpu"), names)
    assert not result.failures, "\n".join(f"{f.message}\n{f.detail}" for f in result.failures)
    return result


def runner_for(result, built):
    from opgen.verify.runners import ArrayRunner

    runner = ArrayRunner(result, built, "cpu")
    runner.checks_indices = False
    return runner


def launches(result):
    """What the emulator has run since it was last asked."""
    report = ctypes.CDLL(str(result.runtime)).emulator_launches
    report.restype = ctypes.c_char_p
    lines = report().decode().splitlines()
    return [{key: int(value) for key, value in (word.split("=") for word in line.split())} for line in lines]


class Crash(Exception):
    pass


def run(function, *args):
    cxx = toolchain.compiler()
    # The sanitizer hooks exceptions only if the C++ library is there when it starts.
    preloaded = [
        toolchain.output_of(*cxx, f"-print-file-name={name}.so").strip() for name in ("libasan", "libstdc++")
    ]
    environment = {
        **os.environ,
        "LD_PRELOAD": " ".join(preloaded),
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16",
        "PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(HERE.parent)])),
    }
    module = f"gpu.{Path(function.__code__.co_filename).stem}"
    done = subprocess.run(
        [sys.executable, __file__, module, function.__name__],
        input=pickle.dumps(args),
        env=environment,
        capture_output=True,
        check=False,
    )
    if done.returncode != 0:
        raise Crash(done.stderr.decode(errors="replace")[:6000])
    return pickle.loads(done.stdout)


if __name__ == "__main__":
    sys.modules["torch"] = None  # else apache-tvm-ffi imports it, which takes seconds
    called = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])
    sys.stdout.buffer.write(pickle.dumps(called(*pickle.load(sys.stdin.buffer))))
