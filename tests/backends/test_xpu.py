"""There is no XDNN here: the XPU kernels are checked for syntax against declarations of our own."""

import re
import subprocess
from pathlib import Path

import pytest

from opgen.build import cuda, toolchain
from opgen.emit import generate
from opgen.spec.load import load_specs

HERE = Path(__file__).parent
KERNELS = [f"paddle/phi/kernels/xpu/dropout{order}_kernel.cc" for order in ("", "_grad")]


@pytest.fixture(scope="module")
def files():
    files, diagnostics = generate(load_specs([HERE.parents[1] / "op_specs/dropout.yaml"]))
    assert not diagnostics
    return dict(files)


def squeezed(text):
    return re.sub(r"\s", "", text)


def test_registration_and_op_list_share_the_backends_dtypes(files):
    forward, backward = (squeezed(files[path]) for path in KERNELS)
    assert "(dropout,XPU,ALL_LAYOUT,phi::DropoutKernel,phi::dtype::float16,float){" in forward
    assert "kernel->InputAt(1).SetBackend(phi::Backend::ALL_BACKEND);" in forward
    assert "kernel->OutputAt(1).SetDataType(phi::DataType::UINT8);" in forward
    assert "(dropout_grad,XPU,ALL_LAYOUT,phi::DropoutGradKernel,phi::dtype::float16,float){" in backward
    assert "xpu::dropout(" in forward and "xpu::select<XT>(" in backward
    listed = squeezed(files["paddle/phi/backends/xpu/xpu_op_list.inc"])
    for name in ("dropout", "dropout_grad"):
        assert f'{{"{name}",XPUKernelSet({{phi::DataType::FLOAT16,phi::DataType::FLOAT32}})}}' in listed


def check_syntax(files, path, folder):
    if (nvcc := cuda.find_nvcc()) is None:
        pytest.skip("Paddle's XPU headers include CUDA's")
    for name, text in files.items():
        if name.endswith(".h") or name == path:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
    includes = (folder, HERE / "xdnn", toolchain.paddle_folder() / "include", cuda.toolkit(nvcc).include)
    flags = ("-std=c++17", "-fsyntax-only", "-DPADDLE_WITH_XPU", *(f"-I{path}" for path in includes))
    return subprocess.run([*toolchain.compiler(), *flags, folder / path], capture_output=True, text=True)


@pytest.mark.parametrize("path", [KERNELS[0], pytest.param(KERNELS[1], marks=pytest.mark.exhaustive)])
def test_kernels_pass_the_syntax_check(files, path, tmp_path):
    done = check_syntax(files, path, tmp_path)
    assert done.returncode == 0, done.stderr[:4000]


@pytest.mark.exhaustive
def test_the_check_reaches_a_kernels_body(files, tmp_path):
    broken = {**files, KERNELS[0]: files[KERNELS[0]].replace("xpu::cast(context, ", "xpu::cast(")}
    assert "no matching function" in check_syntax(broken, KERNELS[0], tmp_path).stderr
