"""Python composite rules. test_in_paddle.py runs what they become."""

import shutil

import pytest
import yaml


@pytest.fixture
def rules(fixtures, tmp_path):
    return shutil.copyfile(fixtures / "rules/rules.py", tmp_path / "rules.py")


@pytest.fixture
def options(fixtures, tmp_path):
    return "--to", tmp_path / "specs", "--ops", fixtures / "rules/ops"


def entry(folder, name):
    return yaml.safe_load((folder / f"{name}.yaml").read_text())[0]


def test_statuses(migrated_rules, opgen):
    statuses = {name: op["status"] for name, op in migrated_rules.ops.items()}
    assert statuses.pop("solve_twice") == "refused"
    assert statuses == dict.fromkeys(["repeat_rows", "soft_shift", "spread", "thin"], "converted")
    [problem] = migrated_rules.ops["solve_twice"]["problems"]
    assert (problem["line"], "`matmul`" in problem["reason"]) == (82, True)
    assert "rules.py:82" in opgen("check", "--specs-only", migrated_rules.folder).stdout


def test_a_formula_keeps_the_rules_comments_and_takes_the_ops_names(migrated_rules):
    spec = entry(migrated_rules.folder, "soft_shift")
    assert (spec["doc"], spec["optional"], spec["backward"]) == ("Shifts by the maximum.", "bias", "auto")
    for text in (
        "# 16 bits are too few for the sum",
        "# nothing to shift by",
        "HALF = 0.5",
        "dtype = x.dtype",
    ):
        assert text in spec["compute"]
    assert "import" not in spec["compute"]
    assert "# One draw for each element" in entry(migrated_rules.folder, "thin")["compute"]
    spread = entry(migrated_rules.folder, "spread")
    assert (spread["legacy_name"], spread["optional"]) == ("spread_v2", "xshape")


def test_rules_need_signatures(opgen, rules, tmp_path):
    result = opgen("migrate", rules, "--to", tmp_path)
    assert (result.exit_code, "--ops" in result.stderr) == (2, True)


def cut(text, start, end):
    return text[: text.index(start)] + text[text.index(end) :]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_remove_takes_only_what_the_rule_alone_used(migrate, rules, options, line_end):
    text = rules.read_text()
    rules.write_bytes(text.replace("\n", line_end).encode())
    migrate(rules, *options, "--op", "thin", "--op", "spread_v2", "--op", "solve_twice", "--remove")
    text = cut(text, "@register_decomp('pd_op.thin')", "@register_decomp('pd_op.solve_twice')")
    text = cut(text, "@REGISTER_COMPOSITE('spread_v2')", "@register_decomp('pd_op.repeat_rows')")
    text = cut(
        cut(text, "import functools", "import math"), "from paddle.base import core", "from .primitives"
    )
    assert rules.read_bytes() == text.replace("\n", line_end).encode()


def test_remove_trims_shared_imports_and_constants(migrate, rules, options):
    migrate(rules, *options, "--remove")
    text = rules.read_text()
    for kept in (
        "import os  # noqa\n",
        "import lookup_composite\n",
        "\nWIDTH = 3\n",
        "def solve_twice",
        "# Rules that",
    ):
        assert kept in text
    assert "HALF" not in text


def test_the_source_is_written_only_with_remove_and_after_its_spec(opgen, rules, options, tmp_path):
    before = rules.read_bytes()
    assert "-def thin(" in opgen("migrate", rules, *options, "--op", "thin", "--remove", "--diff").stdout
    assert not (tmp_path / "specs").exists()
    opgen("migrate", rules, *options, "--op", "thin")
    (tmp_path / "specs/thin.yaml").write_text("# mine\n")
    assert opgen("migrate", rules, *options, "--op", "thin", "--remove").exit_code == 1
    assert rules.read_bytes() == before


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("(x):\n  return (", "not valid Python"),
        ("(x):\n  return " + "-" * 500 + "x", "nests deeper"),
        ("(x, y):\n  return x", "takes 2 arguments"),
        ("(x):\n  return x, x", "returns 2 values"),
        ("(x):\n  for n in x.shape:\n    return x", "from within a loop"),
        ("(x):\n  return x * len({n for n in x.shape})", "no sets"),
        ("(x):\n  while x.ndim:\n    x = x[0]\n  return x", "`while`"),
        ("(x):\n  raise SystemExit(open('ran', 'w'))", "`raise`"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_converted_is_reported(migrate, rules, options, body, reason):
    text = f"@register_decomp('pd_op.solve_twice')\ndef rule{body}\n"
    rules.write_text(text)
    report = migrate(rules, *options, "--remove")
    problems = report.problems + [problem for op in report.ops.values() for problem in op["problems"]]
    assert any(reason in problem["reason"] for problem in problems), problems
    assert rules.read_text() == text
