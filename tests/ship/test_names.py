"""Users' names and words stay names and words, in every language that opgen writes."""

import ast
import builtins
import keyword
import re
from pathlib import Path

import numpy as np
import pytest
import yaml

import opgen as package
from opgen.graph.formula import CONSTANTS, python_name
from ship.tools import contents, entry, findings, opgen, process, run, save

HOSTILE = 'é "; */ \\" \'\'\' """ %s %n {0} {{ 7 * 7 }} ${HOME} $(id) `id` ??/ #include <x> \u2028 \\'


def test_words_reach_the_caller_as_they_were_written():
    default = 'a\\"; abort(); // %s ??/ é 😀 ${x}'
    compute = f"assert n > 0, {HOSTILE!r}\nout = x * 2 if mode == {default.replace(chr(92), '')!r} else x"
    args = f'(Tensor x, int n = 1, str mode = "{default}")'
    save(entry("worded", compute, args, doc=f"{HOSTILE}\nprint('ran')\\\n\x1b\0"))
    assert opgen("generate").exit_code == 0
    op = package.load().worded
    x = np.ones(2, "float32")
    assert op(x).tolist() == [2, 2] and op(x, mode="").tolist() == [1, 1]
    assert "{{ 7 * 7 }} ${HOME}" in op.__doc__ and "print('ran')\\" in op.__doc__
    with pytest.raises(ValueError, match=re.escape(HOSTILE)):
        op(x, 0)
    files = contents()
    assert yaml.safe_load(files["paddle/phi/ops/yaml/ops.yaml"])[0]["args"] == args
    for name, data in files.items():
        if name.endswith(".py"):
            calls = [node.func for node in ast.walk(ast.parse(data)) if isinstance(node, ast.Call)]
            assert "print" not in [getattr(call, "id", None) for call in calls]
    header = files["paddle/phi/kernels/worded_kernel.h"].decode()
    assert "print" not in run("c++", "-std=c++17", "-E", "-", input=re.sub("(?m)^#.*", "", header)).stdout


def test_keywords_name_ops_arguments_and_locals():
    compute = "größe = int * lambda_\n__debug__ = größe + errno\nU = __debug__ * größe\nnew = U + U * kCost"
    args = "(Tensor int, float lambda, float errno, float kCost, bool __linux__ = false)"
    save(entry("class", compute, args, output="Tensor(new)"))
    assert package.load().class_(np.ones(1, "float32"), lambda_=2, errno=1, kCost=10).tolist() == [66]


INJECTED = '../../up"); abort(); ("'
PLACES = {
    "op": lambda text: {"op": text},
    "default": lambda text: {"args": f"(Tensor x, int n = {text})"},
    "dtype default": lambda text: {"args": f"(Tensor x, DataType d = DataType::{text})"},
    "kernel.func": lambda text: {"kernel": {"dtypes": ["float32"], "func": text}},
    "kernel.param": lambda text: {"kernel": {"dtypes": ["float32"], "param": ["x", f"1{text}"]}},
    "kernel.data_type": lambda text: {"kernel": {"dtypes": ["float32"], "data_type": f"DataType::{text}"}},
    "kernel.source": lambda text: {"kernel": {"dtypes": ["float32"], "source": text}},
    "backend": lambda text: {"kernel": {"dtypes": ["float32"], "backends": [text]}},
    "infer_meta.func": lambda text: {"infer_meta": {"func": text}},
    "backward": lambda text: {"backward": text},
}


@pytest.mark.parametrize("place", PLACES)
def test_code_or_a_path_in_the_place_of_a_name_is_refused(place):
    Path("spec.yaml").write_text(yaml.safe_dump([entry() | PLACES[place](INJECTED)]))
    result = opgen("generate", "spec.yaml")
    assert result.exit_code == 1 and re.match(r"spec.yaml:\d+:\d+: error", result.stderr)
    assert [path.name for path in Path().iterdir()] == ["spec.yaml"]


AUTO = {"backward": "auto"}
CLASHES = {
    "camel case": ([entry("a_b"), entry("aB")], 1),
    "letter case": ([entry("ab"), entry("aB")], 1),
    "a derived gradient": ([entry("f", **AUTO), entry("f_grad")], 1),
    "a second derivative": ([entry("f", **AUTO), entry("f_double_grad")], 1),
    "one kernel": ([entry(name, kernel={"func": "k", "dtypes": ["float32"]}) for name in "fg"], 1),
    "a Python keyword": ([entry("in"), entry("in_", inplace="(x -> out)")], 1),
    "the module's own": ([entry("operator")], 1),
    "the package's own": ([entry("__init__")], 1),
    "arguments in C++": ([entry(args="(Tensor x, int new, int new_)")], 2),
    "arguments in Python": ([entry(args="(Tensor x, int type, int type_)")], 2),
    "an output in C++": ([entry(compute="do_ = x * do", args="(Tensor x, int do)", output="Tensor(do_)")], 3),
}


@pytest.mark.parametrize(("entries", "line"), CLASHES.values(), ids=CLASHES)
def test_a_clash_is_refused_at_its_line_by_check_too(entries, line):
    save(*entries)
    result = opgen("generate")
    assert result.exit_code == 1 and f".yaml:{line}:" in result.stderr and "[name-clash]" in result.stderr
    assert not Path("generated").exists()
    for words in ([], ["--specs-only"]):
        assert ("name-clash", line) in [(found["code"], found["line"]) for found in findings(*words)]


def test_building_one_op_sees_a_clash_with_another():
    save(*CLASHES["one kernel"][0])
    with pytest.raises(package.SpecError, match="name-clash"):
        package.load(ops="f")


RICH = """\
assert n0 != 77, "no"
k0 = 0
for i0 in x0.shape:
    k0 += i0
y0 = x0 if w0 is None else x0 * cast(w0, x0.dtype)
y0 = y0 + sum([v0 * abs(n0) for v0 in list0]) + uniform(x0.shape, x0.dtype, seed=1) * 0
y0 = exp(y0 - max(y0, sorted(x0.shape[:0]), True)) + where(y0 > 0, tanh(y0), 1) * sqrt(k0 + 1)
y0 = concat([reshape(y0, [-1]), full([1], 1, x0.dtype)], 0)[1:].reshape(x0.shape)
"""
RICH_ARGS = "Tensor x0, Tensor w0, Tensor[] list0, {}int n0 = 1"


def _rich(name, tail, args="", **keys):
    return entry(name, RICH + tail, f"({RICH_ARGS.format(args)})", optional="w0", **keys)


def _words_at_risk():
    """Every identifier of a rich op's generated code, the macros that it sees, and Python's own words."""
    from opgen.build.toolchain import paddle_folder

    save(_rich("rich", "out = y0", **AUTO), folder="sample")
    opgen("generate", "sample")
    text = b" ".join(data for name, data in contents().items() if "rich" in name or "infermeta" in name)
    code = re.sub(r'"(?:\\.|[^"\\])*"|//.*|#.*', "", text.decode())
    includes = ["-Igenerated", f"-I{paddle_folder() / 'include'}"]
    headers = ["device.h", "paddle/binding.h", "paddle/kernel.h", "paddle/primitives.h"]
    source = "".join(f'#include "opgen/runtime/{header}"\n' for header in headers)
    macros = run("c++", "-std=gnu++17", *includes, "-dM", "-E", "-xc++", "-", input=source).stdout
    words = {
        *(word for word in re.findall(r"\b[A-Za-z_]\w*", code) if not re.search(r"\d$|Slot|Param", word)),
        *re.findall(r"#define ([a-z]\w*|[A-Z]) ", macros),
        *(word for word in dir(builtins) if word.islower() and word.isalpha()),
        *("NULL", "EOF", "M_PI", "__cplusplus", "_Pragma", "_", "X", "XSlot", "kXSlot", "MT", "U", "U2"),
    }
    mine = {"out", "x0", "w0", "list0", "n0", "out_grad", "grad_out", *CONSTANTS}
    return sorted(word for word in words - mine if not re.search("._$|_grad$|^v_", word))


@pytest.mark.exhaustive
def test_every_word_of_generated_code_can_be_a_name():
    pytest.importorskip("paddle")
    words = _words_at_risk()
    assert len(words) > 300
    usable = [word for word in words if not keyword.iskeyword(word)] + ["é", "数据"]
    attributes = "".join(f"float {word} = 1, " for word in words)
    steps = [f"{word} = y0 + 1\ny0 = {word} - {word} / 2\n" for word in usable]
    numbers = [f"{word} = k0 + 1\nk0 = {word} % 7 + {word} % 3\n" for word in usable]
    save(
        _rich("attributes", f"out = y0 * ({' * '.join(map(python_name, words))})", attributes),
        _rich("tensors", "".join(steps) + "out = exp(-y0 * y0)"),
        _rich("numbers", "".join(numbers) + "out = y0 * k0"),
    )
    for target in ("dlpack", "paddle"):
        result = process("test", "--target", target, env={"OPGEN_CXXFLAGS": ""}, check=False)
        assert "3 passed, 0 failed" in result.stdout, result.stdout + result.stderr
