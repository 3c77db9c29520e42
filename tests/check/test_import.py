import json
import os
import runpy
from pathlib import Path

import pytest

ROUND_TRIP = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/import_round_trip.py"))
IMPORT = ("import", "tree", "--to", "specs")
CPU, OPS = "cpu/blend_kernel.cc", "yaml/ops.yaml"
EXTRA = """
namespace phi {
template <typename T, typename Context>
void StackUpKernel(const Context& dev_ctx, const TensorArray& x,
                   const std::vector<int>& axes, DenseTensor* out);
}
PD_REGISTER_KERNEL(stack_up, CPU, STRIDED, phi::StackUpKernel, int) { kernel->hook_ = Hook; }
PD_REGISTER_KERNEL_FOR_ALL_DTYPE(extent, GPU, STRIDED, phi::ExtentKernel<phi::GPUContext>) {}
"""


def differing(project):
    assert project.run("generate", "specs", "--out", "out").exit_code == 0
    dense, different = ROUND_TRIP["compare"](Path("tree"), Path("out"))
    assert {"blend", "blend_grad", "noise", "soften", "extent"} <= set(dense)
    return different


def test_the_round_trip_gives_the_same_kernels(project):
    project.edit((CPU, "", EXTRA))
    assert project.run(*IMPORT).exit_code == 0
    assert project.findings("specs", "--specs-only") == []
    assert differing(project) == []
    header = Path("out/paddle/phi/kernels/stack_up_kernel.h").read_text()
    assert "const TensorArray& x,\n" in header and "const std::vector<int>& axes" in header
    assert (
        Path("out/paddle/phi/kernels/xpu/blend_kernel.cc")
        .read_text()
        .endswith(
            "                   phi::dtype::float16) {\n"
            "  kernel->InputAt(2).SetBackend(phi::Backend::ALL_BACKEND);\n"
            "  kernel->OutputAt(1).SetDataType(phi::DataType::UINT8);\n"
            "}\n"
        )
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("float64, ", ""),
        ("UINT8", "INT8"),
        ("float low", "double low"),
        ("defined(PADDLE_WITH_HIP)", "defined(X)"),
    ],
)
def test_the_comparison_notices_a_change(project, old, new):
    project.run(*IMPORT)
    path = Path("specs/blend.yaml")
    path.write_text(path.read_text().replace(old, new))
    assert "blend" in differing(project)


def test_entries_are_joined_with_their_dtypes_and_can_be_edited(project):
    project.run(*IMPORT)
    assert (
        project.run("dtype", "add", "bfloat16", "blend", "--backend", "gpu", "--specs", "specs").exit_code
        == 0
    )
    blend, *_ = json.loads(project.run("list", "specs", "--format", "json").stdout)
    assert (blend["name"], blend["backward"]) == ("blend", "blend_grad")
    assert blend["dtypes"] == {
        "cpu": ["float32", "float64", "float16"],
        "gpu": ["bfloat16", "float32", "float64"],
        "xpu": ["float32", "float16"],
    }
    assert project.findings("specs", "--specs-only") == []


def test_a_grad_does_not_gain_its_forwards_backends(project):
    project.edit(("xpu/blend_kernel.cc", "PD_REGISTER_KERNEL(blend_grad", "// "))
    project.run(*IMPORT)
    assert differing(project) == []


def test_defects_of_the_tree_are_noted_and_do_not_stop_generation(project):
    project.edit(
        (OPS, "int seed = 0", "int seed = true"),
        (OPS, "data_type : first", "data_type : fist"),
        ("blend_kernel.h", "float low", "double low"),
        (OPS, "", "\n- op : broken\n  args : (Tensor x\n  output : Tensor\n"),
    )
    result = project.run(*IMPORT, "--verbose")
    assert "left out 1: YAML that could not be read" in result.stdout
    assert "# In the tree: `data_type` names `fist`" in Path("specs/blend.yaml").read_text()
    assert "int seed = 1," in Path("specs/noise.yaml").read_text()
    assert differing(project) == []


def test_nothing_is_overwritten_unless_forced(project):
    project.run(*IMPORT)
    assert project.run(*IMPORT).exit_code == 0
    edited = project.write("specs/noise.yaml", "# mine\n")
    Path("specs/blend.yaml").unlink()
    result = project.run(*IMPORT)
    assert (result.exit_code, "noise.yaml would be overwritten" in result.stderr) == (2, True)
    assert (edited.read_text(), Path("specs/blend.yaml").exists()) == ("# mine\n", False)
    assert project.run(*IMPORT, "--force").exit_code == 0
    assert "op: noise" in edited.read_text()


def test_the_next_run_finishes_an_interrupted_one(project, monkeypatch):
    replace = os.replace

    def fail_after_one(source, target):
        if any(Path("specs").glob("*.yaml")):
            raise OSError("No space left on device")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", fail_after_one)
        assert project.run(*IMPORT).exit_code == 2
    assert os.listdir("specs") == ["blend.yaml"]
    assert project.run(*IMPORT).exit_code == 0
    assert differing(project) == []


@pytest.mark.exhaustive
def test_the_round_trip_on_paddle(paddle_tree, tmp_path):
    dense, different = ROUND_TRIP["round_trip"](paddle_tree, tmp_path)
    assert len(dense) > 1000 and len(different) <= 0.03 * len(dense)
