"""Every code that `opgen check` can report, with its level and what `opgen explain` says of it."""

from typing import Literal, NamedTuple

from opgen.diagnostics import OpgenError, suggest


class Rule(NamedTuple):
    level: Literal["error", "warning", "noisy"]  # noisy rules need `--all`
    summary: str
    why: str
    wrong: str
    right: str


_SPEC = {
    "yaml-syntax": Rule(
        "error",
        "The file is not YAML.",
        "A value that holds `: ` or ` #`, or starts with a bracket, needs quotes or a `|` block.",
        "doc: Scales x: fast",
        'doc: "Scales x: fast"',
    ),
    "yaml-limit": Rule(
        "error",
        "The file is too large, nests too deeply, or its aliases expand too far.",
        "The limits keep `check` quick on any input. They are far above what a real spec needs.",
        "dtypes: &loop [*loop]",
        "dtypes: &floats [float32, float64]",
    ),
    "wrong-shape": Rule(
        "error",
        "A value is a list, a mapping or text where another of these belongs.",
        "A file is a list of entries, and each key takes one shape of value.",
        "kernel: relu",
        "kernel: {func: relu}",
    ),
    "unknown-key": Rule(
        "error",
        "A key is unknown, or does not apply here.",
        "Paddle's generators pass over a misspelt key, so what it says is silently lost.",
        "optinal: bias",
        "optional: bias",
    ),
    "duplicate-key": Rule(
        "error",
        "A key is given twice.",
        "YAML readers keep the last value and drop the first.",
        "optional: bias\noptional: scale",
        "optional: bias, scale",
    ),
    "missing-key": Rule(
        "error",
        "An entry lacks something that it needs.",
        "Each entry has a name, `args` and `output`. One with `compute` or a `source` also has dtypes.",
        "compute: out = x * x",
        "kernel: {dtypes: [float32]}\ncompute: out = x * x",
    ),
    "invalid-name": Rule(
        "error",
        "A name is not an identifier.",
        "Names become C++ symbols, Python functions and file names.",
        "- op: my-op",
        "- op: my_op",
    ),
    "duplicate-name": Rule(
        "error",
        "An op, argument, backend or dtype appears twice.",
        "Only entries that merely declare, as Paddle's do, may share a name, and only across files.",
        "args: (Tensor x, Tensor x)",
        "args: (Tensor x, Tensor y)",
    ),
    "name-clash": Rule(
        "error",
        "Two names would be one in generated code, or a name is one that it needs itself.",
        "C++ functions are in camel case, keywords gain a `_`, and `backward: auto` defines `NAME_grad`.",
        "- op: add_n\n...\n- op: addN",
        "- op: add_n\n...\n- op: add_many",
    ),
    "signature-syntax": Rule(
        "error",
        "`args`, `output`, `forward`, `inplace` or `kernel.func` cannot be read.",
        "Each has a small grammar of its own.",
        "args: (Tensor x float alpha)",
        "args: (Tensor x, float alpha)",
    ),
    "argument-order": Rule(
        "error",
        "A tensor follows an attribute.",
        "phi passes all tensors, then all attributes.",
        "args: (float alpha, Tensor x)",
        "args: (Tensor x, float alpha)",
    ),
    "unknown-type": Rule(
        "error",
        "An argument or output has an unknown type.",
        "Types are those of Paddle's YAML, which are not all spelt as in C++.",
        "args: (Tensor x, string mode)",
        "args: (Tensor x, str mode)",
    ),
    "default-type": Rule(
        "error",
        "A default is not a value of its type.",
        "C++ converts many such defaults silently, into something that was not meant.",
        "args: (Tensor x, int seed = true)",
        "args: (Tensor x, int seed = 0)",
    ),
    "unknown-name": Rule(
        "error",
        "A key such as `param`, `optional`, `data_type` or `composite` names no argument.",
        "Paddle turns an unknown word in `param` into a string, so the slip gets past its generators.",
        "args: (Tensor x, int[] ksize)\nkernel: {param: [x, kernel_size]}",
        "args: (Tensor x, int[] ksize)\nkernel: {param: [x, ksize]}",
    ),
    "unknown-dtype": Rule(
        "error",
        "A dtype is unknown, or is one that a formula cannot take.",
        "Dtypes have Paddle's Python names, in any letter case.",
        "dtypes: [half, float]",
        "dtypes: [float16, float32]",
    ),
    "unknown-backend": Rule(
        "error",
        "A backend looks like a slip for `cpu`, `gpu` or `xpu`.",
        "Any other name is taken for a custom device, so a slip would otherwise go unseen.",
        "backends: [cup, cuda]",
        "backends: [cpu, gpu]",
    ),
    "unknown-backward": Rule(
        "error",
        "`backward` names no backward entry, or is `auto` without a formula.",
        "The op would have no gradient.",
        "backward: relu_gard",
        "backward: relu_grad",
    ),
    "source-path": Rule(
        "error",
        "A `source` file is missing, or lies outside the spec's folder.",
        "The path is relative to the spec, and may not leave its folder, by a link either.",
        "source: ../kernels/relu.cc",
        "source: relu/kernel.cc",
    ),
    "unfinished": Rule(
        "error",
        "`opgen migrate` left something to do.",
        "Do what the note says, then remove it.",
        'unfinished: ["relu_op.cc:40: cannot convert this call"]',
        "source: relu/kernel.cc  # finished by hand",
    ),
    "forward-mismatch": Rule(
        "error",
        "A backward entry's `forward` line disagrees with its op.",
        "The autograd code is generated from the line, not from the op. A spec may leave the line out.",
        "args: (Tensor x, int axis)\n...\nforward: flip (Tensor x) -> Tensor(out)",
        "args: (Tensor x, int axis)\n...\nforward: flip (Tensor x, int axis) -> Tensor(out)",
    ),
    "backward-unlinked": Rule(
        "error",
        "An op does not name the backward entry that was written for it.",
        "The gradient exists but is never used.",
        "- op: relu\n...\n- backward_op: relu_grad",
        "- op: relu\n  backward: relu_grad\n...\n- backward_op: relu_grad",
    ),
    "grad-optional": Rule(
        "error",
        "An input is optional in an op but required in its grad.",
        "`backward()` fails whenever the caller left the input out.",
        "- backward_op: linear_grad\n  args: (Tensor x, Tensor bias, Tensor out_grad)",
        "- backward_op: linear_grad\n  args: (Tensor x, Tensor bias, Tensor out_grad)\n  optional: bias",
    ),
}

_COMPUTE = {
    "compute-syntax": Rule(
        "error", "A formula is not valid Python.", "It is parsed, and never run.", "out = x *", "out = x * 2"
    ),
    "compute-name": Rule(
        "error",
        "A formula uses an unknown name or function.",
        "It may use its arguments, what it has assigned, the built-in words and other ops with a `compute`.",
        "out = sigmod(x)",
        "out = sigmoid(x)",
    ),
    "compute-type": Rule(
        "error",
        "A value has the wrong type for its use.",
        "For instance, `if` takes a condition on attributes and shapes, not on a tensor's elements.",
        "out = x if x > 0 else 0",
        "out = where(x > 0, x, 0)",
    ),
    "compute-unsupported": Rule(
        "error",
        "A formula uses Python that the compute language lacks.",
        "It has assignments, `if` and expressions; no loops, imports or definitions.",
        "for i in range(2):\n    x = x * x",
        "out = x ** 4",
    ),
    "compute-output": Rule(
        "error",
        "A formula does not assign an output.",
        "Each is assigned by name.",
        "y = x * x",
        "out = x * x",
    ),
    "compute-limit": Rule(
        "error",
        "A formula is too large once its calls are inlined.",
        "The limits keep `check` quick on any input.",
        "out = twice_20(x)  # each level calls the next twice",
        "out = x * 1048576",
    ),
    "compute-recursion": Rule(
        "error",
        "Ops call each other in a circle.",
        "Calls are inlined, so they must end.",
        "- op: cube\n  compute: out = cube(x)",
        "- op: cube\n  compute: out = x * x * x",
    ),
    "compute-gradient": Rule(
        "error",
        "`backward: auto` cannot derive a gradient.",
        "Write the gradient as a `backward_op` entry with a `compute` of its own, or drop `backward`.",
        "compute: out = x > 0\nbackward: auto",
        "compute: out = x > 0",
    ),
}

_OUTPUT = {
    "output-stale": Rule(
        "error",
        "A generated file is older than its spec.",
        "What is committed must be what the specs give.",
        "opgen dtype add float16 relu && git commit -a",
        "opgen dtype add float16 relu && opgen generate && git commit -a",
    ),
    "output-edited": Rule(
        "error",
        "A generated file was edited by hand.",
        "The edit would be lost. Make it in the spec.",
        "$EDITOR generated/...",
        "$EDITOR op_specs/relu.yaml && opgen generate",
    ),
    "output-missing": Rule(
        "error",
        "A file that the specs give is not there.",
        "Generate it, or check the specs alone with `--specs-only`.",
        "opgen new relu && opgen check",
        "opgen new relu && opgen generate && opgen check",
    ),
    "output-orphaned": Rule(
        "error",
        "A generated file has no spec any more.",
        "It would still be compiled.",
        "rm op_specs/relu.yaml",
        "rm op_specs/relu.yaml && opgen generate",
    ),
}

_KERNELS = {
    "grad-dtype": Rule(
        "error",
        "A grad kernel lacks a float dtype that its forward kernel has on the same device.",
        "The forward pass works, and `backward()` throws or falls back to the CPU.",
        "PD_REGISTER_KERNEL(exp, CPU, ..., float, float16) {}\n"
        "PD_REGISTER_KERNEL(exp_grad, CPU, ..., float) {}",
        "PD_REGISTER_KERNEL(exp_grad, CPU, ..., float, float16) {}",
    ),
    "kernel-unregistered": Rule(
        "error",
        "An entry names a kernel that nothing registers.",
        "It builds, and fails when it is called.",
        "kernel: {func: rellu}",
        "kernel: {func: relu}",
    ),
    "kernel-arity": Rule(
        "error",
        "A kernel takes more or fewer parameters than its entry passes.",
        "Paddle casts the kernel's pointer to the type that the entry implies. No compiler compares the two.",
        "args: (Tensor x, int axis)\nvoid FlipKernel(const Context&, const DenseTensor& x, DenseTensor* out)",
        "void FlipKernel(const Context&, const DenseTensor& x, int axis, DenseTensor* out)",
    ),
    "kernel-type": Rule(
        "error",
        "A kernel's parameter has another type than its entry passes.",
        "The call goes through a cast, so nothing converts the value.",
        "args: (Tensor x, float alpha)\nvoid EluKernel(..., double alpha, DenseTensor* out)",
        "void EluKernel(..., float alpha, DenseTensor* out)",
    ),
    "kernel-optional": Rule(
        "error",
        "A tensor is optional in only one of a kernel and its entry.",
        "`paddle::optional<DenseTensor>` and `DenseTensor` differ in layout, and an absent one is null.",
        "optional: bias\nvoid LinearKernel(..., const DenseTensor& bias, ...)",
        "void LinearKernel(..., const paddle::optional<DenseTensor>& bias, ...)",
    ),
    "kernel-order": Rule(
        "error",
        "Parameters of one type are in another order in a kernel than in its entry.",
        "Binding is by position, so each gets the other's value.",
        "args: (Tensor x, float low, float high)\nvoid ClipKernel(..., float high, float low, ...)",
        "void ClipKernel(..., float low, float high, ...)",
    ),
    "output-dtype": Rule(
        "error",
        "One backend's registration fixes an output's dtype, and another's does not.",
        "The executor then takes that output to have the kernel's dtype.",
        "PD_REGISTER_KERNEL(is_empty, GPU, ..., float) {}",
        "PD_REGISTER_KERNEL(is_empty, GPU, ..., float) {\n"
        "  kernel->OutputAt(0).SetDataType(DataType::BOOL);\n}",
    ),
    "registration-index": Rule(
        "error",
        "`InputAt` or `OutputAt` is out of range.",
        "They count tensors from 0, inputs and outputs apart.",
        "kernel->InputAt(1).SetBackend(Backend::ALL_BACKEND);  // the kernel has one input",
        "kernel->InputAt(0).SetBackend(Backend::ALL_BACKEND);",
    ),
    "duplicate-registration": Rule(
        "error",
        "One build registers a kernel twice for the same backend, layout and dtype.",
        "Registrations in different `#if` branches do not count.",
        "PD_REGISTER_KERNEL(relu, CPU, ..., float) {}\nPD_REGISTER_KERNEL(relu, CPU, ..., float, double) {}",
        "PD_REGISTER_KERNEL(relu, CPU, ..., float, double) {}",
    ),
    "grad-kernel-missing": Rule(
        "noisy",
        "A device has a forward kernel but not its grad kernel.",
        "Training there copies to the CPU and back. For an inference device that is as meant.",
        "PD_REGISTER_KERNEL(elu, XPU, ...) {}",
        "PD_REGISTER_KERNEL(elu, XPU, ...) {}\nPD_REGISTER_KERNEL(elu_grad, XPU, ...) {}",
    ),
    "dtype-not-on-cpu": Rule(
        "noisy",
        "A device has a dtype that the CPU lacks, for the op or for the random op that it draws from.",
        "Fallbacks, reference tests and decomposed ops run on the CPU.",
        "backends: {cpu: {dtypes: [float32]}, gpu: {dtypes: [float16, float32]}}",
        "opgen dtype add float16 dropout uniform --backend cpu",
    ),
    "parameter-name": Rule(
        "noisy",
        "A function's parameters have other names than its entry's.",
        "That is harmless, but hides a swap from `kernel-order` and from readers.",
        "void ReluGradKernel(..., const DenseTensor& dout, DenseTensor* dx)",
        "void ReluGradKernel(..., const DenseTensor& out_grad, DenseTensor* x_grad)",
    ),
    "kernel-unused": Rule(
        "noisy",
        "No entry names a registered kernel.",
        "It is dead, or only hand-written code reaches it; its signature cannot be checked.",
        "PD_REGISTER_KERNEL(relu_raw, CPU, ...) {}",
        "kernel: {func: relu_raw}",
    ),
}

_TREE = {
    "infermeta-unknown": Rule(
        "error",
        "An entry names an InferMeta function that is not declared.",
        "The build would say so much later.",
        "infer_meta: {func: UnchangedInfermeta}",
        "infer_meta: {func: UnchangedInferMeta}",
    ),
    "infermeta-arity": Rule(
        "error",
        "An InferMeta function takes more or fewer parameters than its entry passes.",
        "It gets `infer_meta.param`, by default every argument, and then every output.",
        "args: (Tensor x, float alpha)\ninfer_meta: {func: UnchangedInferMeta}",
        "infer_meta: {func: UnchangedInferMeta, param: [x]}",
    ),
    "infermeta-order": Rule(
        "error",
        "Parameters of one type are in another order in an InferMeta function than in its entry.",
        "It compiles, and infers from the wrong tensor.",
        "args: (Tensor x, Tensor out_grad)\nvoid CropGradInferMeta(const MetaTensor& out_grad, ...& x, ...)",
        "void CropGradInferMeta(const MetaTensor& x, const MetaTensor& out_grad, ...)",
    ),
    "grad-infermeta-place": Rule(
        "warning",
        "A grad InferMeta is outside backward.h.",
        "Paddle files them all there. In a spec, it belongs in the backward entry's `infer_meta.source`.",
        "// infermeta/unary.h\nvoid ReluGradInferMeta(...);",
        "// infermeta/backward.h\nvoid ReluGradInferMeta(...);",
    ),
    "fluid-include": Rule(
        "error",
        "phi code includes a fluid header.",
        "phi is built without fluid, and the wheel does not ship most of those headers.",
        '#include "paddle/fluid/platform/enforce.h"',
        '#include "paddle/phi/core/enforce.h"',
    ),
    "fluid-errors": Rule(
        "error",
        "phi code uses fluid's error namespace.",
        "It does not compile without fluid, which an untaken `#if` branch can hide.",
        'paddle::platform::errors::InvalidArgument("...")',
        'common::errors::InvalidArgument("...")',
    ),
    "compat-name": Rule(
        "error",
        "op_compat.yaml maps a name that its op does not have.",
        "The mapping has no effect, so old programs may not load.",
        "args: (Tensor x)\n...\ninputs: {input: X}",
        "inputs: {x: X}",
    ),
    "rule-debugger": Rule(
        "error",
        "A file of Python composite rules imports or calls a debugger.",
        "It is left over from development.",
        "import pdb\nfrom .primitives import full",
        "from .primitives import full",
    ),
    "rule-default": Rule(
        "warning",
        "A Python composite rule has a default that is never used.",
        "The framework passes every argument of the op, so the default only misleads.",
        "def fill_any_like(x, fill_value, dtype=None):",
        "def fill_any_like(x, fill_value, dtype):",
    ),
    "xpu-list-dtype": Rule(
        "error",
        "An XPU op list has a dtype that the kernel lacks.",
        "Code that trusts the list picks a kernel that is not there.",
        '{"relu", XPUKernelSet({FLOAT32, FLOAT16})}  // registered for float alone',
        '{"relu", XPUKernelSet({FLOAT32})}',
    ),
    "xpu-list-duplicate": Rule(
        "error",
        "An XPU op list repeats a name.",
        "The first entry wins, and the other's dtypes are lost.",
        '{"relu", XPUKernelSet({FLOAT32})},\n{"relu", XPUKernelSet({FLOAT16})}',
        '{"relu", XPUKernelSet({FLOAT32, FLOAT16})}',
    ),
    "xpu-list-unregistered": Rule(
        "warning",
        "An XPU op list names an op that has no XPU kernel.",
        "The lists use fluid's names, as op_compat.yaml maps them.",
        '{"hard_switch", XPUKernelSet({FLOAT32})}',
        '{"hard_swish", XPUKernelSet({FLOAT32})}',
    ),
    "xpu-unlisted": Rule(
        "warning",
        "An XPU kernel is in no op list.",
        "A kernel runs only if it is both registered and listed.",
        "PD_REGISTER_KERNEL(relu, XPU, ..., float) {}",
        '{"relu", XPUKernelSet({FLOAT32})}',
    ),
    "xpu-unlisted-dtype": Rule(
        "warning",
        "An XPU kernel has a dtype that no op list allows.",
        "That dtype falls back to the CPU on every chip.",
        '{"relu", XPUKernelSet({FLOAT32})}  // registered for float and float16',
        '{"relu", XPUKernelSet({FLOAT32, FLOAT16})}',
    ),
    "plugin-unknown-kernel": Rule(
        "error",
        "A plugin registers a kernel that the tree does not have.",
        "It was renamed or removed, so the op falls back to the CPU.",
        "PD_REGISTER_PLUGIN_KERNEL(arg_max, npu, ...) {}",
        "PD_REGISTER_PLUGIN_KERNEL(argmax, npu, ...) {}",
    ),
    "plugin-include": Rule(
        "error",
        "A plugin includes a phi header that the tree does not have.",
        "It was moved or removed, so the plugin no longer compiles.",
        '#include "paddle/phi/core/ddim.h"',
        '#include "paddle/common/ddim.h"',
    ),
}

# `opgen build` and `opgen test` report these. They cannot be selected or ignored.
_OTHER_COMMANDS = {
    "compile-failed": Rule(
        "error",
        "The compiler refused an op's code.",
        "The finding shows its first error, at the line of the `source` file or of the spec.",
        "dev_ctx.Alloc<T>(out);",
        "dev_ctx.template Alloc<T>(out);",
    ),
    "test-failed": Rule(
        "error",
        "A compiled kernel, gradient or InferMeta disagrees with the formula.",
        "The reference evaluates the formula in float64, so a formula that overflows sooner fails too.",
        "out = exp(x) / sum(exp(x), axis=-1, keepdim=True)",
        "e = exp(x - max(x, axis=-1, keepdim=True))\nout = e / sum(e, axis=-1, keepdim=True)",
    ),
}

RULES = _SPEC | _COMPUTE | _OUTPUT | _KERNELS | _TREE
EXPLAINED = RULES | _OTHER_COMMANDS


def rule_named(code: str, rules: dict[str, Rule] = RULES) -> Rule:
    if code not in rules:
        raise OpgenError(f"there is no rule `{code}`; {suggest(code, rules, 'rules')}")
    return rules[code]
