"""`opgen check` in CI: formats, selection, suppression and baselines."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from opgen.check.catalogue import EXPLAINED

TREE = ("--tree", "tree")
CPU = "cpu/blend_kernel.cc"


@pytest.fixture
def project(project):
    """With one `grad-dtype` and one `fluid-errors`."""
    project.edit((CPU, ", phi::float16) {}", ") {}"), (CPU, "phi::errors", "platform::errors"))
    return project


def codes(project, *words):
    return sorted(found["code"] for found in project.findings(*TREE, *words))


def test_text_shows_both_places_and_the_remedy(project):
    result = project.run("check", *TREE, "--select", "grad-dtype")
    file = "tree/paddle/phi/kernels/cpu/blend_kernel.cc"
    assert result.stdout == (
        f"{file}:18:1: error[grad-dtype]: `blend_grad` lacks `float16` on cpu, which `blend` has\n"
        f"  {file}:15:1: `blend` is registered here\n"
        "  help: register `blend_grad` for `float16` too\n"
    )
    assert result.exit_code == 1
    assert "1 error, 0 warnings" in result.stderr


def test_json_has_the_promised_fields(project):
    assert set(project.findings(*TREE)[0]) >= {
        "code",
        "severity",
        "file",
        "line",
        "column",
        "op",
        "message",
        "help",
    }


def test_github_annotations_stay_on_one_line(project):
    project.write("a,b.yaml", '- {op: x, args: "()", output: Tensor, "k\\n::error::100%": 1}')
    (line,) = project.run("check", "--specs-only", "a,b.yaml", "--format", "github").stdout.splitlines()
    assert line.startswith("::error file=a%2Cb.yaml,line=1,col=39,title=opgen unknown-key::")
    assert "100%25" in line
    assert "unknown key `k\\n::error::100%`" in project.run("check", "--specs-only", "a,b.yaml").stdout


def test_sarif(project):
    report = json.loads(project.run("check", "--tree", project.root / "tree", "--format", "sarif").stdout)
    (run,) = report["runs"]
    result = run["results"][1]
    assert (report["version"], result["ruleId"], result["level"]) == ("2.1.0", "grad-dtype", "error")
    assert result["ruleId"] in {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "tree/paddle/phi/kernels/cpu/blend_kernel.cc"},
        "region": {"startLine": 18, "startColumn": 1},
    }
    assert result["relatedLocations"][0]["physicalLocation"]["region"]["startLine"] == 15


@pytest.mark.parametrize("folder", [".", "tree"])
@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ('ignore = ["grad-dtype"]', ["fluid-errors"]),
        ('select = ["grad-*"]', ["grad-dtype"]),
        ('select = ["xpu-*"]\nextend-select = ["fluid-errors"]', ["fluid-errors"]),
    ],
)
def test_pyproject_selects_rules(project, folder, table, expected):
    project.write(f"{folder}/pyproject.toml", f"[tool.opgen]\n{table}\n")
    assert codes(project) == expected


def test_the_command_line_wins(project):
    project.write("pyproject.toml", '[tool.opgen]\nignore = ["grad-dtype"]\n')
    assert codes(project, "--select", "grad-dtype,fluid-*", "--ignore", "fluid-errors") == ["grad-dtype"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('ignore = ["grad-dtyp"]', "did you mean `grad-dtype`"),
        ("ignor = []", "did you mean `ignore`"),
        ('ignore = "grad-dtype"', "must be a list"),
        ("ignore = [", "pyproject.toml"),
    ],
)
def test_bad_settings(project, table, message):
    project.write("pyproject.toml", f"[tool.opgen]\n{table}\n")
    result = project.run("check", *TREE)
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('in text"));', 'in text"));  // opgen: ignore[fluid-errors]', ["grad-dtype"]),
        (
            "PD_REGISTER_KERNEL(blend_grad",
            "// opgen: ignore[a, grad-dtype]\nPD_REGISTER_KERNEL(blend_grad",
            ["fluid-errors"],
        ),
        ('in text"));', 'in text"));  // opgen: ignore[grad-dtype]', ["fluid-errors", "grad-dtype"]),
    ],
)
def test_a_comment_suppresses_one_rule_on_one_line(project, old, new, expected):
    project.edit((CPU, old, new))
    assert codes(project) == expected


def test_suppression_in_yaml(project):
    entry = "- op: a\n  args: (Tensor x, int n = true){}\n  output: Tensor\n"
    project.write("a.yaml", entry.format(""))
    assert len(project.findings("--specs-only", "a.yaml")) == 1
    (project.root / "a.yaml").write_text(entry.format("  # opgen: ignore[default-type]"), encoding="utf-16")
    assert project.findings("--specs-only", "a.yaml") == []


def test_a_baseline_survives_moves_and_excuses_nothing_new(project):
    baseline = ("--baseline", "known.json")
    assert project.run("check", *TREE, *baseline).exit_code == 2
    assert project.run("check", *TREE, *baseline, "--update-baseline").exit_code == 0
    project.edit((CPU, "#include", "\n\n\n#include"))
    shutil.copytree("tree", "elsewhere/tree2")
    assert codes(project, *baseline) == project.findings("--tree", "elsewhere/tree2", *baseline) == []
    shutil.rmtree("elsewhere")
    project.edit(
        (CPU, "", "auto again = platform::errors::Fatal();\n"),
        (CPU, "GradKernel, float,", "GradKernel, float16, float,"),
    )
    assert codes(project, *baseline) == ["fluid-errors"]
    assert "1 more of its findings are gone" in project.run("check", *TREE, *baseline).stderr


def test_a_baseline_never_replaces_another_file(project):
    notes = project.write("notes.json", '{"mine": 1}')
    assert project.run("check", *TREE, "--baseline", notes, "--update-baseline").exit_code == 2
    assert notes.read_text() == '{"mine": 1}'


@pytest.mark.parametrize(
    "words",
    [
        ["missing"],
        ["--tree", "plugin"],
        ["--plugin", "plugin"],
        [*TREE, "a.yaml"],
        [*TREE, "--plugin", "tree/python"],
    ],
)
def test_status_2_when_it_cannot_run(project, words):
    result = project.run("check", *words)
    assert result.exit_code == 2 and "rror: " in result.stderr


def test_nothing_is_run_or_written(project):
    project.edit(("composite_rules.py", "", "open('ran', 'w')\n"))
    before = {path: path.stat().st_mtime_ns for path in project.root.rglob("*")}
    assert codes(project, "--all")
    assert {path: path.stat().st_mtime_ns for path in project.root.rglob("*")} == before


def test_plain_specs_need_no_heavy_imports(project):
    script = (
        "import sys; from opgen.commands import main\n"
        "main(['check', '--specs-only', 'tree/paddle/phi/ops/yaml'], standalone_mode=False)\n"
        "print(sorted({'numpy', 'jinja2', 'libcst', 'rich', 'opgen.graph', 'opgen.cxx'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_explain(project):
    assert len(project.run("explain").stdout.splitlines()) == len(EXPLAINED)
    for code, rule in EXPLAINED.items():
        text = project.run("explain", code).stdout
        assert rule.wrong.splitlines()[0] in text and rule.right.splitlines()[-1] in text
    assert "did you mean `grad-dtype`" in project.run("explain", "grad-dtypes").stderr


def test_the_pre_commit_hooks_run(project):
    project.run("new", "square")
    project.run("generate")
    hooks = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    shutil.copytree("tree", ".", dirs_exist_ok=True)
    results = {hook["id"]: project.run(*hook["entry"].split()[1:]).exit_code for hook in hooks}
    assert results == {"opgen-check": 0, "opgen-check-tree": 1}
