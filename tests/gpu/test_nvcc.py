"""What nvcc makes of the kernels. None of them runs here."""

import ctypes
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import opgen
from gpu import library
from opgen.build import cuda, jobs, toolchain
from opgen.build.builder import build
from opgen.build.cache import Cache
from opgen.build.load import load_dlpack
from opgen.build.recipes import Options
from opgen.diagnostics import OpgenError
from opgen.emit import tree
from opgen.graph.analyse import analyse

HEADERS = Path(__file__).parents[2] / "build/cuda-headers"
SM_80_SAMPLE = ("dropout", "softmax", "cast")

pytestmark = pytest.mark.skipif(cuda.find_nvcc() is None, reason="there is no nvcc")
needs_headers = pytest.mark.skipif(
    not HEADERS.is_dir(), reason="run tests/gpu/cuda_headers.sh build/cuda-headers"
)


def generated(name):
    files = tree.Tree()
    for entry in analyse(library.specs(), [name]).entries:
        files.add(entry)
    return {**files.finish(), **tree.cpp_runtime()}


def compile_and_report(source, files, arch, flags=()):
    """ptxas's report and the PTX, by way of the cache."""
    job = cuda.Cuda(arch).compile(source, files, (*flags, "-Xptxas=-v", "--keep"))
    script = 'out=$0; "$@" 2>log || { cat log; exit 1; }; cat log ./*.ptx >"$out"'
    command = ["object.o" if word == jobs.OUTPUT else word for word in job.command]
    job, cache = (
        replace(job, suffix=".txt", command=("sh", "-c", script, jobs.OUTPUT, *command), launcher=()),
        Cache(),
    )
    failed = jobs.run([job], cache)
    assert not failed, failed[job.name][1][:4000]
    return (cache.folder / job.name).read_text()


def assert_good_kernels(name, arch):
    files = generated(name)
    report = compile_and_report(f"opgen/cores/{name}.cu", files, arch)
    assert "warning" not in report
    spills = re.findall(r"(\d+) bytes spill (?:stores|loads)", report)
    assert spills and set(spills) == {"0"}
    kernels = [text.partition("\n}\n")[0] for text in report.split(".entry ")[1:]]
    assert kernels and len(kernels) == report.count(f"for '{arch}'")
    for kernel in kernels:
        assert ".local" not in kernel
        assert not re.search(r"\b(atom|red)\.|\b(div|rem)\.[su]64", kernel)
    if any("Input<" in text for path, text in files.items() if path.startswith("opgen/cores/")):
        for kernel in kernels:
            in_rows = "RowsKernel" in kernel.partition("(")[0]
            assert re.search(r"ld\.global\.v[24]\." if in_rows else r"cp\.async\.cg\..*, 16;", kernel)
    assert "st.global.v4.b32" in report


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.exhaustive] * (name not in library.FIVE))
        for name in library.names()
    ],
)
def test_op_compiles_with_wide_accesses_and_no_spills(name):
    assert_good_kernels(name, "sm_90")


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", SM_80_SAMPLE)
def test_op_compiles_for_sm_80(name):
    assert_good_kernels(name, "sm_80")


@pytest.mark.exhaustive
def test_a_gpu_without_asynchronous_copies_is_served_too():
    report = compile_and_report("opgen/cores/uniform.cu", generated("uniform"), "sm_75")
    assert "for 'sm_75'" in report and "cp.async" not in report


@pytest.mark.exhaustive
def test_a_gpu_build_links_and_loads_and_refuses_host_arrays():
    result = build([library.SPECS], Options(device="gpu", arch="sm_90"), ["full_like"])
    assert not result.failures
    names, _ = load_dlpack(result, result.ops[0], "cpu")
    with pytest.raises(TypeError, match="`x` must be on the GPU"):
        names["full_like"](np.zeros(3, "float32"), 1.0)


def phi_unit(names):
    """Those ops' phi GPU kernels as one unit, and its flags."""
    files = {path: text for name in names for path, text in generated(name).items()}
    kernels = sorted(path for path in files if path.startswith("paddle/phi/kernels/gpu/"))
    assert len(kernels) > len(names)
    files["all.cu"] = "".join(f'#include "{path}"\n' for path in kernels)
    flags = (*cuda.Cuda().paddle_flags([HEADERS]), f"-I{toolchain.paddle_folder() / 'include'}")
    return jobs.included("all.cu", files), flags


@needs_headers
@pytest.mark.exhaustive
def test_phi_gpu_kernels_compile_with_nvcc_as_in_paddles_tree():
    files, flags = phi_unit(["dropout", "full_like"])
    compile_and_report("all.cu", files, "sm_90", (*flags, "-Xcompiler=-O0"))


@needs_headers
@pytest.mark.exhaustive
def test_every_phi_gpu_kernel_suits_the_wheels_headers():
    files, flags = phi_unit(library.names())
    command = (*toolchain.compiler(), "-std=c++17", "-fsyntax-only", "-I.", *flags, "-x", "c++", jobs.SOURCE)
    script = ("sh", "-c", '"$@" && touch "$0"', jobs.OUTPUT)
    job = jobs.Job(
        "phi", ".txt", (*script, *command), toolchain.framework_identity("paddle"), "all.cu", files
    )
    failed = jobs.run([job], Cache())
    assert not failed, failed[job.name][1][:4000]


@needs_headers
@pytest.mark.exhaustive
def test_generated_and_hand_written_gpu_kernels_build_for_paddle():
    paths = [library.SPECS / "uniform.yaml", Path(__file__).parent / "fixtures/by_hand.yaml"]
    result = build(paths, Options("paddle", "gpu", "sm_90", (HEADERS,)))
    assert not result.failures, [failure.detail for failure in result.failures]
    for built in result.ops:
        binary = (result.folder / built.library).read_bytes()
        # The prefix keeps a kernel from replacing Paddle's own.
        assert b"GPUContext" in binary and f"opgen_{built.name}_GPU".encode() in binary


class Driver:
    """Stands in for libcuda.so.1."""

    def __init__(self, status=0, count=1, version=99000):
        def answering(value):
            return lambda out, *_: setattr(out._obj, "value", value)

        self.cuInit = lambda _: status
        self.cuDeviceGetCount, self.cuDeviceGet = answering(count), answering(0)
        self.cuDriverGetVersion = answering(version)
        self.cuDeviceGetName = lambda name, *_: ctypes.memmove(name, b"Some GPU", 8)
        self.cuDeviceGetAttribute = lambda out, part, _: answering({75: 8, 76: 6}[part])(out)


@pytest.mark.parametrize(
    ("driver", "target", "message"),
    [
        (None, "dlpack", "no NVIDIA driver"),
        (Driver(status=100, count=0), "dlpack", "sees no GPU"),
        (Driver(status=803), "dlpack", "did not start"),
        (Driver(version=11080), "dlpack", "driver runs CUDA 11"),
        (Driver(), "paddle", "not built for CUDA"),
    ],
)
def test_one_message_names_what_is_missing(monkeypatch, driver, target, message):
    monkeypatch.setattr(cuda, "_driver", lambda: driver)
    monkeypatch.setattr(cuda, "_paddle_has_gpu", lambda: False)
    with pytest.raises(OpgenError, match=message):
        opgen.load(library.SPECS, target, "gpu")


def test_a_missing_nvcc_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDACXX", str(tmp_path / "nvcc"))
    with pytest.raises(OpgenError, match="there is no nvcc"):
        opgen.load(library.SPECS, device="gpu")


def test_the_architecture_is_that_of_the_gpu_unless_given(monkeypatch):
    def archs(arch):
        return re.findall(r",code=(\w+)", " ".join(cuda.Cuda(arch).command))

    monkeypatch.setattr(cuda, "_driver", Driver)
    assert cuda.devices() == ["Some GPU (sm_86)"]
    assert (archs(None), archs("sm_90"), archs("8.0,120")) == (["sm_86"], ["sm_90"], ["sm_120", "sm_80"])
    with pytest.raises(OpgenError, match="no GPU architecture"):
        archs("hopper")
