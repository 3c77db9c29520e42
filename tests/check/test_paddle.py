"""Paddle at commit 953aeea73c, where its files are at hand."""

import re

import pytest

from opgen.check import sift
from opgen.check.run_tree import check_tree
from opgen.check.settings import enabled_codes
from opgen.check.tree import Tree
from opgen.spec.load import load_specs

# (code, the end of the file's path, a word of the message)
DEFECTS = [
    ("grad-dtype", "cpu/concat_grad_kernel.cc", "bfloat16"),
    ("grad-dtype", "xpu/clip_grad_kernel.cc", "float16"),
    ("grad-dtype", "cpu/activation_grad_kernel.cc", "`exp_grad`"),
    ("kernel-unregistered", "sparse_ops.yaml", "acos_coo"),
    ("kernel-unregistered", "sparse_ops.yaml", "addmm_csr_csr"),
    ("kernel-optional", "xpu/sequence_conv_kernel.cc", "padding_data"),
    ("kernel-optional", "beam_search_kernel_impl.h", "ids"),
    ("kernel-arity", "gpu/p_send_kernel.cu", "p_send_array"),
    ("kernel-arity", "cpu/sparse_utils_kernel.cc", "to_sparse_coo"),
    ("kernel-type", "impl/lrn_kernel_impl.h", "T alpha"),
    ("kernel-type", "distributed_fused_lamb_op.cu", "param_out"),
    ("infermeta-order", "infermeta/backward.h", "crop_grad"),
    ("infermeta-order", "infermeta/fusion.h", "block_multihead_attention_xpu"),
    ("output-dtype", "is_empty_kernel.cc", "GPU"),
    ("output-dtype", "xpu/fused_layernorm_kernel.cc", "XPU"),
    ("registration-index", "gpu/eigvalsh_kernel.cu", "InputAt(1)"),
    ("forward-mismatch", "inconsistent/static_backward.yaml", "`nec`"),
    ("forward-mismatch", "inconsistent/static_backward.yaml", "c_embedding"),
    ("backward-unlinked", "inconsistent/static_ops.yaml", "row_conv"),
    ("backward-unlinked", "inconsistent/static_ops.yaml", "pull_box_sparse"),
    ("grad-optional", "legacy/static_backward.yaml", "rnn_grad"),
    ("grad-optional", "dygraph_backward.yaml", "add_triple_grad"),
    ("unknown-name", "legacy/static_backward.yaml", "kernel_size"),
    ("unknown-name", "dygraph_backward.yaml", "axis"),
    ("default-type", "fused_ops.yaml", "true"),
    ("default-type", "fused_backward.yaml", "true"),
    ("duplicate-key", "inconsistent/static_ops.yaml", "interfaces"),
    ("xpu-list-dtype", "xpu2_op_list.cc", "reciprocal_grad"),
    ("xpu-list-dtype", "xpu2_op_list.cc", "expand_v2_grad"),
    ("xpu-list-duplicate", "xpu2_op_list.cc", "`float64` is lost"),
    ("fluid-errors", "gpu/all_to_all_kernel.cu", "platform::errors"),
    ("grad-infermeta-place", "infermeta/unary.h", "PixelShuffle"),
    ("grad-infermeta-place", "infermeta/ternary.h", "LayerNorm"),
    ("xpu-list-unregistered", "xpu1_op_list.cc", "`hard_switch`"),
    ("xpu-list-unregistered", "xpu2_op_list.cc", "repeat_interleave"),
    ("xpu-unlisted-dtype", "xpu/scatter_kernel.cc", "float16"),
    ("xpu-unlisted-dtype", "xpu/compare_kernel.cc", "less_equal"),
    ("xpu-unlisted", "xpu/uniform_inplace_kernel.cc", "uniform_inplace"),
    ("xpu-unlisted", "xpu/uniform_inplace_grad_kernel.cc", "uniform_inplace_grad"),
]
# What differs on purpose.
NOT_DEFECTS = [
    ("grad-dtype", "fft_r2c"),
    ("output-dtype", "accuracy"),
    ("output-dtype", "batch_norm"),
    ("kernel-type", "add_n"),
]


def test_all_of_its_yaml_loads(paddle_yaml):
    specs = load_specs([paddle_yaml])
    assert (len(specs.ops), specs.incomplete) == (1329, False)
    assert (
        sorted(found.code for found in specs.diagnostics)
        == ["default-type"] * 2 + ["duplicate-key"] + ["unknown-name"] * 3
    )


def test_a_part_of_its_yaml_is_not_blamed_for_the_rest(project, paddle_yaml):
    found = project.findings("--specs-only", paddle_yaml / "ops.yaml", paddle_yaml / "backward.yaml")
    assert [(each["code"], each["op"]) for each in found] == [("forward-mismatch", "split_grad")]


@pytest.mark.exhaustive
def test_its_known_defects_are_found(paddle_tree):
    report = check_tree(Tree(paddle_tree))
    found = sift.selected(report.findings, enabled_codes())
    missed = [
        (code, file, word)
        for code, file, word in DEFECTS
        if not any(
            each.code == code and each.span.file.endswith(file) and word in each.message for each in found
        )
    ]
    assert missed == []
    assert [
        each for each in found for code, op in NOT_DEFECTS if each.code == code and op in each.message
    ] == []
    resolved, total = map(int, re.search(r"resolved (\d+) of (\d+)", "\n".join(report.notes)).groups())
    assert total > 3000 and resolved >= 0.97 * total
