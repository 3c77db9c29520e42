import os

import pytest

from opgen.spec.load import load_specs

HEAD = "# Kept.\n- op: drop\n  args: (Tensor x)  # kept too\n  output: Tensor(out)\n  compute: out = x\n"
GRAD = (
    "  backward: drop_grad\n\n- backward_op: drop_grad\n  args: (Tensor out_grad)\n  output: Tensor(x_grad)\n"
)
GRAD += "  compute: x_grad = out_grad\n"
KERNELS = {
    "flow": "  kernel:\n    dtypes: [float32, float64]  # wide\n    backends: [cpu, gpu]\n",
    "one-line": "  kernel: {dtypes: [float32], backends: [cpu, gpu]}\n",
    "default-backend": "  kernel:\n    dtypes: [ int32 ]\n",
    "block": "  kernel:\n    dtypes:\n    - int32  # exact\n    - float32\n"
    "    backends:\n    - cpu  # a\n    - gpu\n",
    "block-last": "  kernel:\n    backends: [gpu, CPU]\n    dtypes:\n      - int32  # exact\n",
    "wrapped": "  kernel:\n    dtypes: [\n      int32,  # exact\n      float32,\n    ]\n",
    "mapping": "  kernel:\n    dtypes: [float32]\n    backends:\n"
    "      cpu:  # plain\n      gpu: {dtypes: [float64]}\n",
    "mapping-both": "  kernel:\n    dtypes: [float32]\n    backends:\n      cpu:  # plain\n      gpu:\n",
    "flow-mapping": "  kernel:\n    dtypes: [float32]\n    backends: {cpu: , gpu: }\n",
    "settings": "  kernel:\n    dtypes: [float32]\n    backends:\n"
    "      cpu:\n        any_backend: [x]\n      gpu:\n",
    "own-lists": "  kernel:\n    backends:\n      cpu: {dtypes: [float32]}\n      gpu: {dtypes: [float64]}\n",
}
GRADS = {
    "auto": "  backward: auto\n",
    "inherits": GRAD,
    "own-dtypes": GRAD + "  kernel:\n    dtypes: [float32, float64]\n",
    "own-backend": GRAD + "  kernel:\n    backends: {cpu: {dtypes: [int8, float32]}}\n",
}


def support(spec):
    specs = load_specs([spec.parent])
    assert not specs.diagnostics
    return {(op.name, backend.name): set(backend.dtypes) for op in specs.ops for backend in op.backends}


@pytest.mark.parametrize("only", [[], ["--backend", "cpu"]], ids=["all", "cpu"])
@pytest.mark.parametrize("grad", GRADS)
@pytest.mark.parametrize("kernel", KERNELS)
def test_add_reaches_the_grads_and_remove_undoes_it(spec, run, kernel, grad, only):
    text = HEAD + KERNELS[kernel] + GRADS[grad]
    spec.write_text(text)
    before = support(spec)
    assert run("dtype", "add", "float16", "drop", *only).exit_code == 0
    assert support(spec) == {
        key: dtypes | {"float16"} if key[1] == "cpu" or not only else dtypes for key, dtypes in before.items()
    }
    assert spec.read_text().count("#") == text.count("#")
    assert run("dtype", "remove", "float16", "drop", *only).exit_code == 0
    assert spec.read_text() == text


def test_two_ops_on_one_backend(spec, run):
    other = spec.with_name("b.yaml")
    spec.write_text(HEAD + KERNELS["flow"] + GRAD)
    other.write_text(HEAD.replace("drop", "draw") + KERNELS["default-backend"])
    result = run("dtype", "add", "FLOAT16", "drop", "draw", "--backend", "cpu")
    assert result.stdout.splitlines()[:3] == [
        f"{op}: added float16 on cpu" for op in ("drop", "drop_grad", "draw")
    ]
    assert "    backends: {cpu: {dtypes: [float16, float32, float64]}, gpu}\n" in spec.read_text()
    assert "[ int32, float16 ]" in other.read_text()
    assert run("dtype", "add", "float16", "draw").stdout == "nothing to change\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encoding_line_ends_links_and_mode_are_kept(spec, run, encoding):
    text = "# é\n" + HEAD + KERNELS["block"]
    real = spec.parent.parent / "real.yaml"
    real.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    real.chmod(0o640)
    spec.symlink_to(real)
    run("dtype", "add", "float16", "drop")
    expected = text.replace("    - float32", "    - float16\n    - float32")
    assert real.read_bytes() == expected.replace("\n", "\r\n").encode(encoding)
    assert (spec.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


def test_an_alias_does_not_carry_the_change_to_other_ops(spec, run):
    other = HEAD.replace("drop", "draw")
    spec.write_text(HEAD + "  kernel: {dtypes: &d [float32]}\n" + other + "  kernel: {dtypes: *d}\n")
    run("dtype", "add", "float16", "drop")
    assert support(spec) == {("drop", "cpu"): {"float16", "float32"}, ("draw", "cpu"): {"float32"}}
    spec.write_text(text := HEAD + "  kernel: &k {dtypes: [float32]}\n" + other + "  kernel: *k\n")
    assert "shares its settings" in run("dtype", "add", "float16", "drop").stderr
    assert spec.read_text() == text


def test_remove_drops_an_override_that_only_repeats_what_is_inherited(spec, run):
    spec.write_text(HEAD + "  kernel: {dtypes: [int8], backends: {cpu: {dtypes: [int8, int16]}, gpu}}\n")
    run("dtype", "remove", "int16", "drop")
    assert spec.read_text() == HEAD + "  kernel: {dtypes: [int8], backends: [cpu, gpu]}\n"


def test_bare_words_become_lists(spec, run):
    spec.write_text(HEAD + "  kernel:\n    dtypes: float32\n    backends: cpu, gpu\n")
    run("dtype", "add", "int8,float16", "drop", "--backend", "gpu")
    run("dtype", "add", "float64", "drop")
    assert support(spec) == {
        ("drop", "cpu"): {"float32", "float64"},
        ("drop", "gpu"): {"int8", "float16", "float32", "float64"},
    }


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("add half drop", "did you mean `float16`"),
        ("add float16 drop dorp", "did you mean `drop`"),
        ("add float16 drop --backend xpu", "only cpu, gpu"),
        ("add complex64 drop", "cannot take `complex64`"),
        ("remove float32,float64 drop", "the last dtype"),
    ],
)
def test_a_refusal_changes_nothing(spec, run, words, message):
    spec.write_text(text := HEAD + KERNELS["flow"])
    result = run("dtype", *words.split())
    assert result.exit_code and message in result.stderr
    assert spec.read_text() == text


def test_a_failed_write_leaves_the_file_whole(spec, run, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    spec.write_text(text := HEAD + KERNELS["flow"])
    monkeypatch.setattr(os, "replace", full)
    assert run("dtype", "add", "float16", "drop").exit_code == 2
    assert (spec.read_text(), os.listdir(spec.parent)) == (text, [spec.name])
