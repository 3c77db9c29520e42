"""Formulas of hostile size, each in a process whose memory and processor time are capped; and any text."""

import pytest

from ship import formula_texts
from ship.tools import capped, entry, findings, opgen, process, save

FLAGS = f"(Tensor x, {', '.join(f'bool {letter}{n}' for letter in 'ab' for n in range(40))})"
DTYPES = f"(Tensor x, {', '.join(f'DataType d{n}' for n in range(20))})"
DOUBLING = "".join(f"def f{n + 1}(v):\n  return f{n}(f{n}(v))\n" for n in range(28))
EITHER = "out = sum(out, 0) if a{} else transpose(out, [1, 0])\n"
QUICK = {
    "length": [entry(compute="out = x\n" + "#" * (1 << 20))],
    "signs": [entry(compute="out = " + "-" * 4000 + "x")],
    "terms": [entry(compute="out = x" + " + x" * 200_000)],
    "depth": [*(entry(f"f{n}", f"out = f{n + 1}(x)") for n in range(40)), entry("f40")],
    "ranges": [entry(compute="out = x\nfor i in range(999):\n  out = out * sum(list(range(999999 + i)))")],
}
SLOW = {
    "inlining": [entry(compute=f"def f0(v):\n  return v * v + x\n{DOUBLING}out = f28(x)")],
    "loops": [
        entry(compute="out = x * len([0 for i in range(999) for j in range(999) for k in range(999)])")
    ],
    "lists": [entry(compute="a = [x]\n" + "a = a + a\n" * 60 + "out = a[0]")],
    "nested lists": [entry(compute="a = [1]\n" + "a = [a, a]\n" * 60 + "out = x * (a == a)")],
    "diagram": [
        entry(compute=f"out = -x if {' or '.join(f'a{n} and b{n}' for n in range(40))} else x", args=FLAGS)
    ],
    "branches": [
        entry(
            compute="out = x\n" + "".join(map(EITHER.format, range(40))),
            args=FLAGS,
            backward="auto",
        )
    ],
    "dtypes": [entry(compute=f"out = {' + '.join(f'cast(x, d{n})' for n in range(20))}", args=DTYPES)],
}


@pytest.mark.parametrize(
    "case", [*QUICK, *(pytest.param(case, marks=pytest.mark.exhaustive) for case in SLOW)]
)
def test_too_large_is_refused_within_the_caps(case):
    save(*(QUICK | SLOW)[case])
    result = process("check", "--specs-only", check=False, preexec_fn=capped(AS=1 << 30, CPU=30))
    assert result.returncode == 1 and ".yaml:5:" in result.stdout, result.stderr[-500:]
    assert "error[compute-limit]" in result.stdout


@pytest.mark.parametrize(
    ("entries", "code"),
    [
        ([entry("p", "out = q(x)"), entry("q", "out = p(x)")], "compute-recursion"),
        ([entry(compute="def f(v):\n  return f(v)\nout = f(x)")], "compute-recursion"),
        ([entry(compute="out = " + "(" * 1000 + "x" + ")" * 1000)], "compute-syntax"),
    ],
)
def test_circles_and_deep_brackets(entries, code):
    save(*entries)
    assert {found["code"] for found in findings("--specs-only")} == {code}


def test_the_limits_are_far_above_real_formulas():
    branches = "".join(f"if a{n}:\n  out = sin(out)\n" for n in range(12))
    save(entry(compute="out = x" + " + x * 0.5" * 1000 + f"\n{branches}", args=FLAGS))
    assert opgen("generate").exit_code == 0


def test_nothing_in_a_formula_runs(tmp_path):
    for compute in (
        "out = __import__('os').mkdir('ran')",
        "import os\nos.mkdir('ran')",
        "out = open('ran', 'w')",
    ):
        save(entry(compute=compute))
        assert opgen("generate").exit_code == 1 and not (tmp_path / "ran").exists()


@pytest.mark.parametrize("seeds", [range(200), pytest.param(range(200, 1200), marks=pytest.mark.exhaustive)])
def test_any_text_gives_files_or_diagnostics(seeds):
    outcomes = [formula_texts.outcome(formula_texts.spec(seed)) for seed in seeds]
    assert 0.3 < outcomes.count("generated") / len(seeds) < 0.8
    assert {"compute-syntax", "compute-type", "compute-name"} <= set(outcomes)
