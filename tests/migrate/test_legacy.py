"""What `migrate` writes for legacy C++. test_in_paddle.py builds and runs it."""

import json
import re

import pytest
import yaml

from opgen.migrate.names import snake_case


@pytest.fixture(scope="module")
def listed(migrated, opgen):
    result = opgen("list", migrated.folder, "--format", "json")
    return {op["name"]: op for op in json.loads(result.stdout)}


def entries(migrated, name):
    return yaml.safe_load((migrated.folder / f"{name}.yaml").read_text())


def source(migrated, path):
    """The text without its layout."""
    return re.sub(r"\s+", " ", (migrated.folder / path).read_text()).replace("( ", "(")


def test_every_op_gets_a_status(migrated):
    unconverted = {name: op["status"] for name, op in migrated.ops.items() if op["status"] != "converted"}
    assert unconverted == {"jump": "refused", "peek": "partial"}
    assert migrated.summary == {"converted": 9, "partial": 1, "refused": 1}
    assert migrated.exit_code == 1


def test_interface(migrated, listed):
    forward, backward = entries(migrated, "damp")
    assert forward["args"] == '(Tensor x, Tensor floor, float damp_rate = 0.25f, str mode = "linear")'
    assert (forward["optional"], forward["inplace"]) == ("floor", "(x -> out)")
    assert forward["legacy_names"]["damp_rate"] == "dampRate"
    assert "key: value # stays text" in forward["doc"]
    assert 'mode: The "curve": linear or square.' in forward["doc"]
    assert listed["damp"]["dtypes"] == {"cpu": ["float32", "float64"], "gpu": ["float32", "float16"]}
    assert backward["args"] == "(Tensor x, Tensor floor, Tensor out_grad, float damp_rate, str mode)"
    assert (backward["output"], backward["no_need_buffer"]) == ("Tensor(x_grad), Tensor(floor_grad)", "x")


@pytest.mark.parametrize(
    ("name", "forward", "backward"),
    [
        ("cube", "(Tensor x)", "(Tensor x, Tensor out_grad)"),
        (
            "grow",
            "(Tensor x, float rate = 2.0f, float gain = 2.0f)",
            "(Tensor out, Tensor out_grad, float rate, float gain)",
        ),
        ("stamp", "(int64_t[] shape, DataType dtype = DataType::FLOAT32, int value = 7)", None),
        ("stamp_like", "(Tensor x, int out_dtype = 3, int value = 7)", None),
        (
            "affine",
            '(Tensor x, float slope = 1.0f, float shift = -0.5f, str[] steps = {"once"})',
            "(Tensor out_grad, float slope, str[] steps)",
        ),
        ("lift", "(Tensor x, float height)", "(Tensor x, Tensor out_grad)"),
        ("firsts", "(Tensor[] rows, Tensor offset)", None),
    ],
)
def test_signatures(migrated, name, forward, backward):
    assert [entry["args"] for entry in entries(migrated, name)] == [forward, *filter(None, [backward])]


def test_kernel_reads_as_phi(migrated):
    kernel = source(migrated, "damp/damp_kernel.cc")
    assert "const paddle::optional<DenseTensor>& floor, float damp_rate, const std::string& mode," in kernel
    assert "result->Resize(x_t.dims()); dev_ctx.template Alloc<T>(result);" in kernel
    assert "// The floor is added after damping." in kernel
    shared = source(migrated, "damp/damp_utils.h")
    assert "Copyright (c) the opgen authors" in shared
    assert "// The share of the input that is kept." in shared


def test_nothing_of_fluid_is_left(migrated):
    paths = list(migrated.folder.glob("*/*"))
    assert len(paths) > 30
    for path in paths:
        assert not re.search(
            "fluid|framework::|platform::|mutable_data|ExecutionContext|NeverCalled", path.read_text()
        ), path


def test_infer_meta_checks_attributes_and_sets_dtypes(migrated):
    meta = source(migrated, "damp/damp_infer_meta.cc")
    assert "if (floor && config.is_runtime)" in meta
    assert "Out is missing" not in meta
    assert "PADDLE_ENFORCE_LE(damp_rate, 1.0f," in meta
    assert "out->set_dtype(x.dtype());" in meta
    assert "count->set_dtype(DataType::INT64);" in source(migrated, "pile/pile_infer_meta.cc")
    assert "TransToPhiDataType(out_dtype)" in source(migrated, "stamp_like/stamp_like_infer_meta.cc")
    assert "if (x_grad) x_grad->set_dims(x.dims());" in source(migrated, "damp/damp_grad_infer_meta.cc")


def test_cuda_bodies(migrated):
    kernel = source(migrated, "damp/damp_kernel.cu")
    assert "__global__ void DampEach" in kernel
    assert "dev_ctx.stream()>>>" in kernel
    assert "LiftEach" in source(migrated, "lift/lift_kernel.cu") + source(migrated, "lift/lift_utils_gpu.h")
    assert "Gpu" not in source(migrated, "lift/lift_utils.h")


def test_other_kinds_of_variable_are_left_out_with_a_note(migrated):
    assert "SelectedRows" not in source(migrated, "cube/cube_kernel.cc")
    assert any("only dense tensors" in note for note in migrated.ops["cube"]["notes"])


def test_unfinished_parts_are_named_and_refused(migrated, opgen):
    forward, backward = entries(migrated, "peek")
    reason = "executor_ops.cc:34: `ctx.scope` has no counterpart in phi"
    assert forward["kernel"]["backends"]["gpu"] == {"dtypes": ["float32"], "unfinished": [reason]}
    assert backward["kernel"]["backends"]["cpu"]["unfinished"] == [reason]
    assert entries(migrated, "jump")[0]["args"] == "(Tensor x)"
    found = json.loads(opgen("check", "--specs-only", migrated.folder, "--format", "json").stdout)
    assert {(item["code"], item["op"]) for item in found} == {
        ("unfinished", name) for name in ("jump", "peek", "peek_grad")
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("ROIsLoD", "rois_lod"),
        ("XShape", "x_shape"),
        ("lambda", "lambda_value"),
        ("../3d", "arg_3d"),
        ("", "arg"),
    ],
)
def test_names(old, new):
    assert snake_case(old) == new


def test_op_compat_gives_todays_names(migrate, fixtures, tmp_path):
    (tmp_path / "op_compat.yaml").write_text(
        "- op : cube (grow)\n  inputs : {input : X}\n  attrs : {alpha : rate}\n"
    )
    report = migrate(fixtures / "operators/curve_op.cc", "--to", tmp_path / "out", "--ops", tmp_path)
    assert {name: op["legacy_name"] for name, op in report.ops.items()} == {
        "cube": "grow",
        "cube_legacy": "cube",
    }
    assert "(Tensor input, float alpha = 2.0f, float gain = 2.0f)" in (tmp_path / "out/cube.yaml").read_text()


def test_generate_files_the_gradients_infer_meta_under_backward(migrated, opgen, tmp_path):
    assert opgen("generate", migrated.folder / "damp.yaml", "--out", tmp_path).exit_code == 0
    [backward] = tmp_path.rglob("backward.cc")
    assert "void DampGradInferMeta(" in backward.read_text()


OUTPUT_OF = """
namespace paddle { namespace operators {
template <typename Out> void Fill(framework::Tensor* out) { out->mutable_data<Out>(platform::CPUPlace()); }
template <typename T> struct K : framework::OpKernel<T> {
  void Compute(const framework::ExecutionContext& ctx) const { %s(ctx.Output<framework::Tensor>("Out")); }
};
struct Op : framework::OperatorWithKernel { void InferShape(framework::InferShapeContext* ctx) const {} };
struct M : framework::OpProtoAndCheckerMaker { void Make() { AddInput("X", ""); AddOutput("Out", ""); } };
REGISTER_OPERATOR(fill, Op, M);
REGISTER_OP_CPU_KERNEL(fill, K<float>);
}}
"""


@pytest.mark.parametrize(
    ("call", "dtype", "is_noted"),
    [
        ("Fill<T>", "x.dtype()", False),
        ("Fill<bool>", "DataType::BOOL", False),
        ("Fill<Wide<T>>", "x.dtype()", True),
    ],
)
def test_an_outputs_dtype_is_followed_into_helpers_or_noted(migrate, tmp_path, call, dtype, is_noted):
    (tmp_path / "fill.cc").write_text("template <typename T> using Wide = double;" + OUTPUT_OF % call)
    report = migrate(tmp_path / "fill.cc", "--to", tmp_path)
    meta = (tmp_path / "fill/fill_infer_meta.cc").read_text()
    assert f"out->set_dtype({dtype});" in meta
    assert ("Check this" in meta, bool(report.ops["fill"]["notes"])) == (is_noted, is_noted)
