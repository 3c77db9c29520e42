"""For each rule, an edit that makes it fire and a near miss that leaves it quiet."""

import shutil
from typing import NamedTuple

import pytest

from opgen.check.catalogue import RULES

OPS, GRADS, COMPAT = "yaml/ops.yaml", "yaml/backward.yaml", "op_compat.yaml"
HEADER, CPU, GPU, XPU = "blend_kernel.h", "cpu/blend_kernel.cc", "gpu/blend_kernel.cu", "xpu/blend_kernel.cc"
LIST, RULE, PLUGIN, META = "xpu2_op_list.cc", "composite_rules.py", "plugin/kernels.cc", "binary.h"
SPEC, SOURCE = "op_specs/ops.yaml", "op_specs/shift.cc"
UINT8 = "  kernel->OutputAt(1).SetDataType(phi::DataType::UINT8);\n"
GRAD_META = "void BlendGradInferMeta(const MetaTensor& out_grad, MetaTensor* first_grad);\n"
SOFTEN_XPU = "PD_REGISTER_KERNEL(soften, XPU, ALL_LAYOUT, phi::SoftenKernel, float) {}\n"
LIST_END = "  };"


class Case(NamedTuple):
    code: str
    fires: list
    place: str  # text on the line that the finding points to
    quiet: list
    other_place: str | None = None  # text on a line that it relates to


def listing(name, dtype="FLOAT32"):
    return LIST, LIST_END, f'{{"{name}", XPUKernelSet({{phi::DataType::{dtype}}})}},\n{LIST_END}'


TREE_CASES = [
    Case(
        "grad-dtype",
        [(CPU, ", phi::float16) {}", ") {}")],
        "(blend_grad, CPU",
        [(CPU, "BlendKernel, float,", "BlendKernel, int, float,")],
        "(blend, CPU",
    ),
    Case(  # a grad that is keyed on an output of another dtype
        "grad-dtype",
        [(GPU, "#ifndef PADDLE_WITH_HIP", "#ifdef PADDLE_WITH_HIP")],
        "(blend_grad,",
        [(GPU, "double,\n#endif", "#endif"), (GPU, UINT8, UINT8 + UINT8.replace("(1)", "(0)"))],
    ),
    Case(
        "kernel-unregistered",
        [(OPS, "func : extent", "func : extant")],
        "extant",
        [(OPS, "func : extent", "func : extent {dense -> dense}")],
    ),
    Case(
        "kernel-arity",
        [(OPS, "param : [shape, seed]", "param : [shape]")],
        "void NoiseKernel",
        [(OPS, "Place place = {}", "Place place = {}, bool unused = false")],
        "op : noise",
    ),
    Case(
        "kernel-type",
        [(HEADER, "float low", "double low")],
        "void BlendKernel",
        [(HEADER, "float low", "const float low")],
        "float low",
    ),
    Case(
        "kernel-optional",
        [(HEADER, "paddle::optional<DenseTensor>& bias,", "DenseTensor& bias,")],
        "void BlendKernel",
        [(HEADER, "optional<DenseTensor>& bias,", "optional<phi::DenseTensor> &bias,")],
        "Tensor bias",
    ),
    Case(
        "kernel-order",
        [(HEADER, "float high", "float low"), (HEADER, "float low", "float high")],
        "void BlendKernel",
        [(HEADER, "float low", "float lower")],
        "float low",
    ),
    Case(
        "output-dtype",
        [(XPU, UINT8, "")],
        "(blend, XPU",
        [
            (XPU, UINT8, ""),
            (HEADER, "DenseTensor* mask);", "DenseTensor* mask) {\n  dev_ctx.template Alloc<T>(mask);\n}"),
        ],
        "on the CPU",
    ),
    Case(
        "registration-index",
        [(XPU, "InputAt(2)", "InputAt(3)")],
        "InputAt(3)",
        [(XPU, "InputAt(2)", "InputAt(0)")],
        "void BlendKernel",
    ),
    Case(
        "duplicate-registration",
        [(GPU, "", "PD_REGISTER_KERNEL(soften, CPU, ALL_LAYOUT, phi::SoftenKernel, float) {}")],
        "(soften, CPU",
        [
            (
                GPU,
                "",
                "#if 0\nPD_REGISTER_KERNEL(soften, CPU, ALL_LAYOUT, phi::SoftenKernel, float) {}\n#endif",
            )
        ],
        "REGISTER_BOTH(soften",
    ),
    Case("grad-kernel-missing", [(GPU, "GPUDNN", "OneDNN")], "(blend, GPU", [(GPU, "GPUDNN", "KPS")]),
    Case(
        "dtype-not-on-cpu",
        [(XPU, "float,", "int, float,")],
        "(blend, XPU",
        [(CPU, "BlendKernel, float,", "BlendKernel, int, float,")],
        "(blend, CPU",
    ),
    Case(  # the random op that a Python rule draws from
        "dtype-not-on-cpu",
        [(CPU, "double, float16) {}", "double) {}")],
        "(blend, XPU",
        [(CPU, "double, float16) {}", "double) {}"), (RULE, "draw(first.shape)", "first")],
        "(noise, CPU",
    ),
    Case(  # and a C++ rule
        "dtype-not-on-cpu",
        [
            (CPU, "double, float16) {}", "double) {}"),
            (RULE, "draw(first.shape)", "first"),
            ("composite.h", "soften_decomp", "blend_decomp"),
            ("composite.h", "tanh", "noise"),
        ],
        "(blend, XPU",
        [
            (CPU, "double, float16) {}", "double) {}"),
            (RULE, "draw(first.shape)", "first"),
            ("composite.h", "tanh", "noise"),
        ],
    ),
    Case(
        "parameter-name",
        [(HEADER, "& out_grad", "& dout")],
        "void BlendGradKernel",
        [(HEADER, "& out_grad", "&")],
        "out_grad",
    ),
    Case(
        "kernel-unused",
        [(OPS, "func : extent", "func : soften")],
        "(extent,",
        [(OPS, "op : extent", "op : size")],
    ),
    Case(
        "infermeta-unknown",
        [(OPS, "NoiseInferMeta", "NoizeInferMeta")],
        "Noize",
        [(OPS, "NoiseInferMeta", "phi::NoiseInferMeta")],
    ),
    Case(
        "infermeta-arity",
        [(OPS, "[first, second]", "[first]")],
        "BlendInferMeta",
        [(META, "MetaConfig config = MetaConfig()", "int spare = 0")],
        "void BlendInferMeta",
    ),
    Case(
        "infermeta-order",
        [(OPS, "[first, second]", "[second, first]")],
        "void BlendInferMeta",
        [(META, "& first", "& y"), (META, "& second", "& x")],
        "Tensor second",
    ),
    Case(
        "grad-infermeta-place",
        [("backward.h", GRAD_META, ""), (META, "}  //", GRAD_META + "}  //")],
        "void BlendGradInferMeta",
        [(GRADS, "BlendGradInferMeta", "SameInferMeta")],
        "blend_grad",
    ),
    Case(
        "fluid-include",
        [(CPU, "", '#include "paddle/fluid/framework/scope.h"')],
        "scope.h",
        [(CPU, "", '// #include "paddle/fluid/framework/scope.h"')],
    ),
    Case(
        "fluid-errors",
        [(CPU, "phi::errors", "paddle::platform::errors")],
        "platform",
        [(CPU, "a brace", "platform::errors")],
    ),
    Case(
        "compat-name",
        [(COMPAT, "second : Y", "secnod : Y")],
        "secnod",
        [(COMPAT, "out : Out", "first_grad : dX")],
        "op : blend",
    ),
    Case(
        "rule-debugger", [(RULE, "", "import pdb\n")], "pdb", [(RULE, "", "import pdbparse  # import pdb\n")]
    ),
    Case(
        "rule-default",
        [(RULE, "high):", "high=1.0):")],
        "high=1.0",
        [(RULE, "high):", "high, scale=1):\n    high *= scale")],
    ),
    Case(
        "xpu-list-dtype",
        [(LIST, "FLOAT32,", "FLOAT32, phi::DataType::INT32,")],
        "INT32",
        [(LIST, "FLOAT32,", "FLOAT32, /* phi::DataType::INT32, */")],
        "(blend, XPU",
    ),
    Case(
        "xpu-list-duplicate",
        [listing("old_blend", "FLOAT16")],
        "({phi::DataType::FLOAT16})",
        [listing("extent")],
        '"old_blend"',
    ),
    Case(
        "xpu-list-unregistered", [listing("soften")], '"soften"', [listing("soften"), (XPU, "", SOFTEN_XPU)]
    ),
    Case("xpu-unlisted", [(XPU, "", SOFTEN_XPU)], "(soften, XPU", [(XPU, "", SOFTEN_XPU), listing("soften")]),
    Case(
        "xpu-unlisted-dtype",
        [(LIST, ", phi::DataType::FLOAT16})", "})")],
        "(blend, XPU",
        [(LIST, '"old_blend"', '"blend"')],
        '"old_blend"',
    ),
    Case(
        "forward-mismatch",
        [(GRADS, ", float high)", ")")],
        "forward :",
        [(GRADS, "float high)", "float high = 1)")],
        "op : blend",
    ),
    Case(
        "forward-mismatch",
        [(GRADS, "forward : blend", "forward : blnd")],
        "blnd",
        [(GRADS, "Tensor(mask)", "Tensor(keep)")],
    ),
    Case(
        "backward-unlinked",
        [(OPS, "  backward : blend_grad\n", "")],
        "op : blend",
        [(OPS, "backward : blend_grad", "backward: 'blend_grad'")],
        "blend_grad",
    ),
    Case("unknown-backward", [(OPS, ": blend_grad", ": blend_gard")], "blend_gard", []),
    Case(
        "grad-optional",
        [(GRADS, "  optional : bias\n", "")],
        "Tensor bias, Tensor out_grad",
        [(GRADS, "Tensor bias, Tensor out_grad", "Tensor out_grad"), (GRADS, "  optional : bias\n", "")],
        "Tensor bias",
    ),
]

PLUGIN_CASES = [
    Case(
        "plugin-unknown-kernel",
        [(PLUGIN, "FLOAT(soften", "FLOAT(old_blend")],
        "old_blend",
        [(PLUGIN, "FLOAT(soften", "FLOAT(extent")],
    ),
    Case(
        "plugin-include",
        [(PLUGIN, "kernels/blend_kernel.h", "core/blend_kernel.h")],
        "core/blend",
        [(PLUGIN, "phi/extension.h", "phi/api/include/api.h")],
    ),
    Case(
        "kernel-arity",
        [(PLUGIN, "& x,", "& x, float alpha,")],
        "void SoftenKernel",
        [
            (OPS, "op : soften\n  args : (Tensor x)", "op : soften\n  args : (Tensor x, int axis)")
        ],  # the tree's fault
        "op : soften",
    ),
    Case(  # no entry names it, so the tree's function is the model
        "kernel-type",
        [
            (OPS, "func : soften {", "func : harden {"),
            (PLUGIN, "phi::DenseTensor& x", "phi::SelectedRows& x"),
        ],
        "void SoftenKernel",
        [(OPS, "func : soften {", "func : harden {")],
    ),
]

SPECS = """\
- op: square
  doc: Squares x.
  args: (Tensor x, Tensor bias, float scale = 1.0)
  output: Tensor(out)
  optional: bias
  kernel:
    dtypes: [float32, float64]
    backends: [cpu, gpu]
  compute: |
    y = x * x
    out = y * scale
  backward: auto

- op: shift
  args: (Tensor x, int by)
  output: Tensor(out)
  kernel: {dtypes: [float32, float64], source: shift.cc}
  backward: shift_grad

- backward_op: shift_grad
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  compute: x_grad = out_grad
"""
SHIFT = """\
namespace phi {
template <typename T, typename Context>
void ShiftKernel(const Context& dev_ctx, const DenseTensor& x, int by, DenseTensor* out) {
  PADDLE_THROW(common::errors::Unimplemented("shift"));
}
}  // namespace phi
"""


def spec_case(code, old, wrong, place, right):
    return Case(code, [(SPEC, old, wrong)], place, [(SPEC, old, right)])


SPEC_CASES = [
    spec_case("yaml-syntax", "Squares x.", "Squares: x", "Squares", "'Squares: x'"),
    spec_case("yaml-limit", "Squares x.", "[" * 40 + "]" * 40, "[[[", f"'{'[' * 40}'"),
    spec_case("wrong-shape", "Squares x.", "[Squares]", "Squares", "Squares [x]"),
    spec_case("unknown-key", "optional:", "optinal:", "optinal", "optional :"),
    spec_case(
        "duplicate-key",
        "  optional: bias",
        "  optional: x\n  optional: bias",
        ": bias",
        "  optional: bias, out",
    ),
    spec_case("missing-key", "  output: Tensor(out)\n", "", "op: square", "  output: Tensor\n"),
    spec_case("invalid-name", "op: square", "op: ../square", "../square", "op: Square_2"),
    spec_case("duplicate-name", "float scale", "float x", "float x", "float lambda, float scale"),
    spec_case(
        "signature-syntax",
        "Tensor x, Tensor bias",
        "Tensor x Tensor bias",
        "x Tensor",
        "Tensor x,Tensor bias",
    ),
    spec_case(
        "argument-order", "x, Tensor bias", "x, int n, Tensor bias", "int n", "x, Tensor n, Tensor bias"
    ),
    spec_case("name-clash", "op: square", "op: Shift", "op: Shift", "op: Square"),
    spec_case("unknown-type", "float scale", "flaot scale", "flaot", "double scale"),
    spec_case("default-type", "= 1.0", '= "one"', "one", "= 1.0f/8"),
    spec_case("unknown-name", "optional: bias", "optional: bais", "bais", "optional: [bias]"),
    spec_case("unknown-dtype", "[float32,", "[float23,", "float23", "[FLOAT32,"),
    spec_case("unknown-dtype", "[float32,", "[complex64,", "complex64", "[bfloat16,"),
    spec_case("unknown-backend", "[cpu, gpu]", "[cup, gpu]", "cup", "[CPU, gpu]"),
    spec_case("unknown-backward", "backward: auto", "backward: atuo", "atuo", "backward:"),
    spec_case("source-path", "shift.cc", "../plugin/kernels.cc", "plugin", "./shift.cc"),
    spec_case("unfinished", "doc: Squares x.", "unfinished: [the mask]", "the mask", "unfinished: []"),
    spec_case(
        "unfinished", "[cpu, gpu]", "{cpu: , gpu: {unfinished: [the mask]}}", "the mask", "{cpu: , gpu: {}}"
    ),
    spec_case(
        "grad-dtype",
        "  compute: x_grad",
        "  kernel: {dtypes: [float32]}\n  compute: x_grad",
        "{dtypes: [float32]}",
        "  kernel: {}\n  compute: x_grad",
    ),
    spec_case(
        "dtype-not-on-cpu",
        "[cpu, gpu]",
        "{cpu: , gpu: {dtypes: [float16]}}",
        "float16",
        "{cpu: , gpu: {dtypes: [float32]}}",
    ),
    spec_case("compute-syntax", "y * scale", "y * * scale", "y * * scale", "(y *\n      scale)"),
    spec_case("compute-name", "y * scale", "sigmod(y)", "sigmod", "sigmoid(y)"),
    spec_case("compute-type", "y * scale", "y if x > 0 else x", "y if x", "y if scale > 0 else x"),
    spec_case(
        "compute-unsupported",
        "y = x * x",
        "y = x\n    while scale: y = x",
        "while",
        "y = x\n    if scale > 0: y = x",
    ),
    spec_case("compute-output", "out = y", "result = y", "Tensor(out)", "result = y\n    out = y"),
    spec_case("compute-recursion", "x * x", "square(x, None)", "square(x", "x ** 2"),
    spec_case("compute-limit", "x * x", "x" + " + x" * 30_000, "compute: |", "x" + " + x" * 30),
    spec_case("compute-gradient", "y * scale", "y > scale", "backward: auto", "y * cast(y > scale, x.dtype)"),
    Case(
        "kernel-arity",
        [(SOURCE, "int by, ", "")],
        "void ShiftKernel",
        [
            (SOURCE, "int by", "int n"),
            (SOURCE, "template", "__global__ void ShiftKernel(int n) {}\ntemplate"),
        ],
    ),
    Case("fluid-errors", [(SOURCE, "common::", "platform::")], "platform", [(SOURCE, "common::", "phi::")]),
    Case(
        "fluid-include",
        [(SOURCE, "", '#include "paddle/fluid/a.h"')],
        "fluid",
        [(SOURCE, "", '#include "paddle/phi/a.h"')],
    ),
    Case(
        "kernel-type",
        [(SOURCE, "int by", "float by")],
        "void ShiftKernel",
        [(SOURCE, "int by", "int32_t by")],
        "int by",
    ),
    Case(
        "grad-infermeta-place",
        [(SOURCE, "", "void ShiftGradInferMeta(const MetaTensor& out_grad, MetaTensor* x_grad) {}")],
        "ShiftGradInferMeta",
        [
            (SOURCE, "", "void ShiftGradInferMeta(const MetaTensor& out_grad, MetaTensor* x_grad) {}"),
            (SPEC, "  compute: x_grad", "  infer_meta: {source: shift.cc}\n  compute: x_grad"),
        ],
    ),
    Case(
        "rule-debugger",
        [("rules.py", "", "    breakpoint()\n")],
        "breakpoint",
        [("rules.py", "", "    x.break_point()\n")],
    ),
]

OUTPUT_CODES = ("output-stale", "output-edited", "output-missing", "output-orphaned")
MODES = {
    "tree": (TREE_CASES, ["--tree", "tree"]),
    "plugin": (PLUGIN_CASES, ["--tree", "tree", "--plugin", "plugin"]),
    "specs": (SPEC_CASES, ["--specs-only"]),
}
every_case = pytest.mark.parametrize(
    ("case", "words"),
    [
        pytest.param(case, words, id=f"{mode}-{case.code}")
        for mode, (cases, words) in MODES.items()
        for case in cases
    ],
)


@pytest.fixture
def project(project):
    project.write(SPEC, SPECS)
    project.write(SOURCE, SHIFT)
    project.write(
        "op_specs/rules.py", "@REGISTER_COMPOSITE('square')\ndef square(x, bias, scale):\n    pass\n"
    )
    return project


def line_at(project, place):
    return (project.root / place["file"]).read_text().split("\n")[place["line"] - 1]


@pytest.mark.parametrize("mode", MODES)
def test_the_fixtures_are_clean(project, mode):
    assert project.findings(*MODES[mode][1], "--all") == []


@every_case
def test_fires(project, case, words):
    project.edit(*case.fires)
    noisy = RULES[case.code].level == "noisy"
    found, *_ = (each for each in project.findings(*words, *["--all"] * noisy) if each["code"] == case.code)
    assert case.place in line_at(project, found)
    assert found["help"]
    assert found["severity"] == ("error" if RULES[case.code].level == "error" else "warning")
    if case.other_place:
        assert any(case.other_place in line_at(project, other) for other in found["related"])
    if noisy:
        assert case.code not in {each["code"] for each in project.findings(*words)}


@every_case
def test_stays_quiet(project, case, words):
    project.edit(*case.quiet)
    codes = {each["code"] for each in project.findings(*words, "--all")}
    assert case.code not in codes
    assert not codes & {"yaml-syntax", "signature-syntax"}, "a broken edit would be quiet too"


@pytest.mark.parametrize("case", SPEC_CASES, ids=lambda case: case.code)
def test_one_mistake_in_a_spec_gives_one_message(project, case):
    project.edit(*case.fires)
    assert len(project.findings("--specs-only", "--all")) == 1


@pytest.mark.parametrize("code", OUTPUT_CODES)
def test_generated_files(project, code):
    assert project.run("generate").exit_code == 0
    assert project.findings() == []
    header = next(project.root.glob("generated/**/square_kernel.h"))
    if code == "output-stale":
        project.edit((SPEC, "y * scale", "y / scale"))
    elif code == "output-edited":
        header.write_text(header.read_text() + "// mine\n")
    elif code == "output-missing":
        header.unlink()
    else:
        project.write(SPEC, SPECS[SPECS.index("- op: shift") :])
    found = [each for each in project.findings() if each["code"] == code]
    assert found and "opgen generate" in found[0]["help"]


def test_every_rule_is_tested():
    assert {case.code for cases, _ in MODES.values() for case in cases} | set(OUTPUT_CODES) == set(RULES)


@pytest.mark.parametrize("folder", ["paddle/phi/api/yaml", "paddle/fluid/pir/dialect/operator/ir"])
def test_yaml_is_found_where_older_trees_keep_it(project, folder):
    project.edit((OPS, "param : [shape, seed]", "param : [shape]"))
    shutil.move(project.root / "tree/paddle/phi/ops/yaml", project.root / "tree" / folder)
    assert [each["code"] for each in project.findings("--tree", "tree")] == ["kernel-arity"]


def test_a_static_op_that_maps_its_arguments_by_hand_is_not_compared(project):
    entry = "- op : extent\n  args : (Tensor x, int axis)\n  output : Tensor\n  kernel : {func : extent}\n"
    project.write("tree/paddle/phi/ops/yaml/legacy/static_ops.yaml", entry)
    assert [each["code"] for each in project.findings("--tree", "tree")] == ["kernel-arity"]
    project.edit((COMPAT, "", "- op : extent\n  manual_signature : [extent]\n"))
    assert project.findings("--tree", "tree") == []


def test_says_what_it_could_not_check(project):
    project.edit(
        (CPU, "phi::NoiseKernel", "phi::HiddenKernel"),
        (CPU, "", "PD_REGISTER_ODD_KERNEL(odd)\n"),
        (CPU, "", "PD_REGISTER_STRUCT_KERNEL(older, CPU, ALL_LAYOUT, ops::Older, float) {}\n"),
    )
    summary = project.run("check", "--tree", "tree").stderr
    assert "resolved 11 of 13 registrations" in summary
    assert "phi::HiddenKernel" in summary and "PD_REGISTER_ODD_KERNEL" in summary
    assert "1 more register a class" in summary
