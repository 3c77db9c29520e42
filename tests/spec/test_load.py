import json

import pytest

from opgen.diagnostics import OpgenError
from opgen.spec.load import load_specs

PAIR = """\
- op: scale_
  doc: Mise à l'échelle.
  args: (Tensor x, Tensor y, float n = 1.0f/8, DataType dtype = DataType::UNDEFINED, int[] axes)
  output: Tensor(out), Tensor[](rest){x.size()}
  optional: y, rest
  intermediate: rest
  inplace: (x -> out)
  legacy_name: old_scale
  legacy_names: {x: X, n: factor}
  kernel:
    param: [x, y, n, false]
    dtypes: [float32, float64]
    source: k.cc
    backends:
      cpu:
      xpu: {dtypes: [float16], source: xpu.cc, any_backend: [y]}
      myChip:
  backward: scale_grad

- backward_op: scale_grad
  args: (Tensor out_grad)
  output: Tensor(x_grad)
  kernel:
    source: k.cc
    backends: {xpu: {dtypes: [float16, float32]}, myChip: {dtypes: []}}
"""
TINY = "- op: {}\n  args: (Tensor x)\n  output: Tensor\n"
OWN = TINY + "  kernel: {{dtypes: [float32]}}\n  compute: out = x\n"


@pytest.fixture(autouse=True)
def sources(spec):
    for name in ("k.cc", "xpu.cc"):
        (spec.parent / name).touch()


def backends(op):
    return {b.name: (b.dtypes, b.source and b.source.name, b.any_backend) for b in op.backends}


def codes(specs):
    return [found.code for found in specs.diagnostics]


def test_backends_inherit_and_merge(load):
    specs = load(PAIR)
    op, grad = specs.ops
    assert backends(op) == {
        "cpu": (("float32", "float64"), "k.cc", ()),
        "xpu": (("float16",), "xpu.cc", ("y",)),
        "myChip": (("float32", "float64"), "k.cc", ()),
    }
    assert backends(grad) == {
        "cpu": (("float32", "float64"), "k.cc", ()),
        "xpu": (("float16", "float32"), "k.cc", ()),
    }
    assert specs.backward_of(op) is grad
    assert (grad.forward.name, grad.forward.args) == (op.name, op.args)
    assert (op.kernel.func, op.infer_meta.func, op.kernel.param) == (
        "scale",
        "ScaleInferMeta",
        ("x", "y", "n", "false"),
    )
    assert op.paddle_keys["kernel"] == {"param": ["x", "y", "n", False]}
    assert "doc" not in op.paddle_keys


def test_list_as_json(load, run):
    load(PAIR)
    assert json.loads(run("list", "--format", "json").stdout) == [
        {
            "name": "scale_",
            "legacy_name": "old_scale",
            "kind": "source",
            "inputs": [
                {"name": "x", "type": "Tensor", "optional": False, "legacy_name": "X"},
                {"name": "y", "type": "Tensor", "optional": True},
            ],
            "attrs": [
                {"name": "n", "type": "float", "default": 0.125, "legacy_name": "factor"},
                {"name": "dtype", "type": "DataType", "default": None},
                {"name": "axes", "type": "int[]"},
            ],
            "outputs": [
                {"name": "out", "type": "Tensor", "optional": False, "intermediate": False},
                {"name": "rest", "type": "Tensor[]", "optional": True, "intermediate": True},
            ],
            "backward": "scale_grad",
            "dtypes": {"cpu": ["float32", "float64"], "xpu": ["float16"], "myChip": ["float32", "float64"]},
        }
    ]


def test_list_as_a_table(load, run):
    load(PAIR + TINY.format("bare"))
    assert run("list").stdout == (
        "op      kind      backward    backend  float16  float32  float64\n"
        "scale_  source    scale_grad  cpu         .        x        x\n"
        "                              xpu         x        .        .\n"
        "                              myChip      .        x        x\n"
        "bare    declared  -           -\n"
    )


def test_list_fails_only_when_an_entry_is_hidden(load, run):
    load(TINY.format("a") + "  dock: x\n")
    assert (run("list").exit_code, "did you mean `doc`" in run("list").stderr) == (0, True)
    load(TINY.format("a") + "- op: b\n")
    assert run("list").exit_code == 1


@pytest.mark.parametrize(
    "saved",
    [
        PAIR.replace("\n", "\r\n").encode(),
        PAIR.replace("\n", "\r").encode(),
        PAIR.encode("utf-8-sig"),
        PAIR.encode("utf-16"),
        ("\ufeff" + PAIR).encode("utf-16-be"),
        PAIR.rstrip().encode(),
        PAIR.replace("float32", "FLOAT32").replace("cpu", "CPU").replace("xpu:", "Xpu:").encode(),
    ],
    ids=["crlf", "cr", "bom", "utf-16", "utf-16-be", "no-final-newline", "letter-case"],
)
def test_files_as_people_save_them(load, saved):
    assert load(saved) == load(PAIR)
    assert load(saved).ops[0].doc == "Mise à l'échelle."


def test_another_encoding_is_named_as_the_cause(load):
    (found,) = load(PAIR.encode("latin-1")).diagnostics
    assert (found.span.line, "UTF-8" in found.help) == (2, True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"```yaml\n{PAIR}```", "Markdown"),
        (PAIR.replace("args: ", "args:\xa0"), "no-break"),
        (PAIR.replace("  doc", "\tdoc"), "tabs"),
        (f"{PAIR}---\n{PAIR}", "`---`"),
    ],
)
def test_pasted_text_is_refused_with_its_cause(load, text, cause):
    (found,) = load(text).diagnostics
    assert cause in found.help


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "[]"])
def test_empty_files(load, text):
    assert (load(text).ops, load(text).diagnostics) == ((), ())


def test_anchors_and_merges(load):
    specs = load(
        "- &base\n  op: a\n  args: (Tensor x)\n  output: Tensor\n  kernel: {dtypes: &floats [float32]}\n"
        "- {<<: *base, op: b}\n- {<<: *base, op: c, kernel: {backends: {gpu: {dtypes: *floats}}}}\n"
    )
    assert codes(specs) == []
    assert [(op.name, *backends(op)) for op in specs.ops] == [("a", "cpu"), ("b", "cpu"), ("c", "gpu")]


def test_folders_are_read_in_order_and_once(spec):
    folder = spec.parent
    for name in ("z.yml", "b.YAML", "sub/c.yaml", ".hidden/d.yaml", "e.txt", "op_compat.yaml"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(TINY.format(name.rpartition("/")[2][0]))
    assert [op.name for op in load_specs([folder, folder / "z.yml"]).ops] == ["b", "z", "c"]
    with pytest.raises(OpgenError, match="does not exist"):
        load_specs([folder / "absent"])


def test_every_mistake_of_a_run_is_reported(load):
    specs = load(
        "- op: a\n  args: (Tensr x, int n = 1.5,\n    string s)\n  output: Tensor\n  optinal: z\n"
        "  kernel: {dtypes: [half], backends: [gup]}\n- op: b\n"
        "  args: (Tensor x\n  output: Tensor\n  optional: x\n"
    )
    assert [
        (found.span[1:], found.op, found.help.removeprefix("did you mean ")) for found in specs.diagnostics
    ] == [
        ((2, 10), "a", "`Tensor`?"),
        ((2, 23), "a", "change the default or the type"),
        ((3, 5), "a", "`str`?"),
        ((5, 3), "a", "`optional`?"),
        ((5, 12), "a", "known tensors: out, x"),
        ((6, 21), "a", "`float16`?"),
        ((6, 39), "a", "`gpu`?"),
        ((8, 9), "b", "write `(Tensor x, float alpha = 1.0)`"),
    ]
    assert ([op.name for op in specs.ops], specs.rejected) == (["a"], {"b"})


@pytest.mark.parametrize("name", ["npu", "gcu", "mlu", "ipu", "intel_gpu"])
def test_real_devices_are_not_taken_for_slips(load, name):
    assert codes(load(TINY.format("a") + f"  kernel: {{dtypes: [float32], backends: [{name}]}}")) == []


def test_only_declared_entries_may_share_a_name(load, spec):
    (spec.parent / "b.yaml").write_text(TINY.format("a"))
    assert codes(load(TINY.format("a"))) == []
    assert codes(load(OWN.format("a"))) == codes(load(TINY.format("c") * 2)) == ["duplicate-name"]


def test_links_stay_in_their_pair_of_files(spec):
    for prefix in ("", "sparse_"):
        (spec.parent / f"{prefix}ops.yaml").write_text(TINY.format("a") + "  backward: a_grad\n")
        (spec.parent / f"{prefix}backward.yaml").write_text(
            TINY.format("a_grad").replace("op:", "backward_op:")
        )
    specs = load_specs([spec.parent])
    pairs = [(op.span.file, specs.backward_of(op).span.file) for op in specs.ops if op.backward]
    assert [ours.replace("ops.", "backward.") == theirs for ours, theirs in pairs] == [True, True]


@pytest.mark.parametrize("name", ["../outside.cc", "/etc/hostname", "link.cc", ".", '"a\\0b"', "x" * 5000])
def test_a_source_stays_in_its_folder(load, spec, name):
    (spec.parent.parent / "outside.cc").touch()
    (spec.parent / "link.cc").symlink_to("../outside.cc")
    specs = load(TINY.format("a") + f"  kernel: {{dtypes: [float32], source: {name}}}")
    assert codes(specs) == ["source-path"] and not specs.ops[0].sources


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("op: a", "op: ../a"),
        ("op: a", "op: é"),
        ("op: a", 'op: "a\\n"'),
        ("op: a", "op: " + "a" * 300),
        ("Tensor x", "Tensor x;y"),
        ("Tensor x", 'Tensor x, int n = system("ls")'),
        ("Tensor x", 'Tensor x, str s = "a" + b + "c"'),
        ("output: Tensor", "output: Tensor[](out){1; abort()}"),
        ("{dtypes", "{func: a/b, dtypes"),
        ("{dtypes", "{backends: [../up], dtypes"),
        ("  compute", "  infer_meta: {func: 'F(); G'}\n  compute"),
        ("{dtypes", "{backends: {cpu: {body: abort();}}, dtypes"),
    ],
)
def test_what_would_become_code_or_a_path_is_refused(load, old, new):
    assert load(OWN.format("a").replace(old, new)).diagnostics


@pytest.mark.parametrize(
    "scalar",
    [
        "out = x + WORD",
        "out = x\n     + é +\n\n      WORD",
        "|  # a WORD here\n    if a:\n        out = x\n    WORD = 1",
        "|2-\n      deep\n    WORD",
        ">\n    out = x\n    + WORD",
        "'it''s\n    a WORD'",
        '"a\\tb \\u00e9\\"\\\n    \\x20WORD"',
        "&anchor !!str\n    a WORD # WORD",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_offsets_in_a_scalar_map_to_the_file(load, scalar, encoding):
    text = OWN.format("a").replace("out = x", scalar)
    compute = load(text.replace("\n", "\r\n").encode(encoding)).ops[0].compute
    _, line, column = compute.at(compute.value.index("WORD") + 1)
    assert text.split("\n")[line - 1][column - 2 :].rstrip("'\"") in ("WORD", "WORD = 1", "WORD # WORD")
