"""`opgen test` must fail on each kind of fault, and say which part has it."""

import re

import pytest

from compiler.making import spec
from opgen.emit import composite, core, infermeta
from ship import tools

FORMULA = "out = sum(tanh(x), 0, keepdim=True)"


def planted(monkeypatch, module, function, old, new):
    def changed(value):
        if isinstance(value, dict):
            return {path: changed(text) for path, text in value.items()}
        return re.sub(old, new, value)

    original = getattr(module, function)
    monkeypatch.setattr(module, function, lambda *args: changed(original(*args)))


def failures(name, target="dlpack", **keys):
    result = tools.opgen("test", spec(FORMULA, name=name, **keys)[1], "--target", target)
    parts = set(re.findall(rf"{name}, ([^:]+):", result.output))
    assert result.exit_code == bool(parts), result.output
    return parts, result.output


def test_a_sound_op_passes():
    assert failures("planted_nothing", backward="auto")[0] == set()


def test_a_fault_in_the_kernel_comes_with_a_reproduction(monkeypatch):
    planted(monkeypatch, core, "render", r"Tanh\(", "Erf(")
    parts, output = failures("planted_kernel")
    assert parts == {"kernel"} and "ops['planted_kernel'](" in output and "np.array(" in output


def test_a_fault_in_a_gradient_formula():
    gradient = {
        "backward_op": "planted_slope_grad",
        "args": "(Tensor x, Tensor out_grad)",
        "output": "Tensor(x_grad)",
        "compute": "x_grad = out_grad * (1 - 0.99 * tanh(x) ** 2)",
    }
    assert failures("planted_slope", backward="planted_slope_grad", more=[gradient])[0] == {
        "gradient formula"
    }


@pytest.mark.exhaustive
def test_a_fault_in_infermeta(monkeypatch):
    planted(monkeypatch, infermeta, "render", r"set_dtype\(.*\);", "set_dtype(DataType::FLOAT64);")
    assert "InferMeta" in failures("planted_meta", "paddle")[0]


@pytest.mark.exhaustive
@pytest.mark.parametrize(("function", "part"), [("cpp_rule", "C++ rule"), ("python_rule", "Python rule")])
def test_a_fault_in_a_composite_rule(monkeypatch, function, part):
    planted(monkeypatch, composite, function, r"\btanh\b", "erf")
    assert failures(f"planted_{function}", "paddle")[0] == {part}
