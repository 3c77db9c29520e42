"""The manual's examples, run as they are printed."""

import re
import shlex
import shutil
import textwrap
from pathlib import Path

import click
import pytest
import yaml

from opgen.commands import main
from ship.tools import ROOT, borrow, opgen, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, *languages):
    found = re.findall(r"^( *)```(\w*)\n(.*?)^\1```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [(language, textwrap.dedent(text)) for _, language, text in found if language in languages]


def commands(page):
    """The arguments of each opgen command."""
    lines = [
        line for _, text in blocks(page, "console", "sh") for line in text.replace("\\\n", "").split("\n")
    ]
    found = [re.match(r"(?:\$ )?(?:\w+=\S+ )*opgen ([^|&>]+)", line) for line in lines]
    return [shlex.split(command[1], comments=True) for command in found if command]


def specs(page):
    return [text for _, text in blocks(page, "yaml") if re.match(r"(#.*\n)*- op:", text)]


def assert_shows(expected, printed):
    """`...` stands for anything."""
    assert re.fullmatch(".*".join(map(re.escape, expected.strip().split("..."))), printed.strip(), re.S), (
        printed
    )


def run_script(code):
    """A comment after a `print` says what it prints."""
    for framework in ("torch", "paddle"):
        if f"import {framework}" in code:
            pytest.importorskip(framework)
    expected, printed = re.findall(r"print\(.*\)  # (.*)", code), python(code).stdout
    if expected:
        assert_shows("\n".join(expected), printed)


def follow(page, frameworks):
    edited = None
    for language, text in blocks(page, "console", "yaml", "diff", "python"):
        if language == "yaml":
            edited = Path(text.split()[1])
            edited.write_text(text)
        elif language == "diff":
            old, new = (line[1:] for line in text.splitlines())
            assert old in edited.read_text()
            edited.write_text(edited.read_text().replace(old, new))
        elif language == "console":
            for command, expected in re.findall(r"^\$ opgen (.*)\n((?:[^$].*\n)*)", text, re.MULTILINE):
                result = opgen(*shlex.split(command))
                assert_shows(expected, result.output)
                assert result.exit_code == ("error[" in expected)
        elif frameworks or not re.search("import (torch|paddle)", text):
            run_script(text)
    assert edited


@pytest.mark.parametrize("frameworks", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_the_first_op_word_for_word(frameworks):
    follow(ROOT / "docs/first-op.md", frameworks)


OTHERS = [page for page in PAGES if page.stem != "first-op"]


@pytest.mark.parametrize("page", [page for page in OTHERS if specs(page)], ids=lambda page: page.stem)
def test_specs_generate(page):
    for number, text in enumerate(specs(page)):
        Path(f"{number}.yaml").write_text(text)
        for source in re.findall(r"source: ([\w/.]+)", text):
            Path(source).parent.mkdir(parents=True, exist_ok=True)
            Path(source).touch()
        result = opgen("generate", f"{number}.yaml", "--out", f"out{number}")
        assert result.exit_code == 0, result.output


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "page", [page for page in OTHERS if blocks(page, "python")], ids=lambda page: page.stem
)
def test_scripts_run(page):
    """On the library's ops that the page names, and its own."""
    Path("op_specs").mkdir()
    scripts = [text for _, text in blocks(page, "python") if "import opgen" in text and '"gpu"' not in text]
    own = "".join(specs(page))
    Path("op_specs/own.yaml").write_text(own)
    for path in (ROOT / "op_specs").glob("*.yaml"):
        if re.search(rf'(ops\.|"|F\.){path.stem}\b', "".join(scripts)) and f"- op: {path.stem}\n" not in own:
            borrow(path.stem)
    for script in scripts:
        run_script(script)


def test_parts_of_specs_load():
    parts = [text for page in PAGES for _, text in blocks(page, "yaml") if re.match(r" *kernel:", text)]
    assert parts
    for text in parts:
        for source in re.findall(r"source: ([\w/.]+)", text):
            Path(source).parent.mkdir(parents=True, exist_ok=True)
            Path(source).touch()
        entry = {
            "op": "blend",
            "args": "(Tensor x, Tensor seed_tensor)",
            "output": "Tensor(out), Tensor(mask)",
        }
        Path("spec.yaml").write_text(yaml.safe_dump([entry | yaml.safe_load(text)]))
        result = opgen("list", "spec.yaml")
        assert result.exit_code == 0, result.output


@each_page
def test_commands_have_the_options_shown(page):
    context = click.Context(main, **main.context_settings)
    for name, *words in commands(page):
        if not name.startswith("-"):
            command = main.get_command(context, name)
            assert command, name
            if isinstance(command, click.Group):
                command = command.commands[words.pop(0)]
            command.make_parser(click.Context(command, context)).parse_args(words)


@pytest.mark.parametrize("name", ["spec", "check", "import", "migrate"])
def test_commands_run_on_the_fixtures(name):
    tree, legacy = ROOT / "tests/check/fixtures/tree", ROOT / "tests/migrate/fixtures"
    shutil.copytree(tree, ".", dirs_exist_ok=True)
    borrow(*(("dropout", "uniform") if name == "spec" else ()))
    # One of the fixture's rules is there to be refused.
    rules = (legacy / "rules/rules.py").read_text().split("\n\n\n")
    Path("composite_rules.py").write_text("\n\n\n".join(rule for rule in rules if "solve_twice" not in rule))
    stand_ins = {
        "PADDLE": tree,
        "paddle/fluid/operators": legacy / "operators",
        "paddle/phi/ops/yaml": legacy / "rules/ops",
        "label_smooth": "affine",
    }
    listed = [words for words in commands(ROOT / f"docs/{name}.md") if words[0] not in ("build", "test")]
    assert listed
    for words in listed:
        result = opgen(*(stand_ins.get(word, word) for word in words))
        assert result.exit_code == 0, result.output


@each_page
def test_links_lead_somewhere(page):
    for target in re.findall(
        r"\]\((?!\w+:)([^)#]+)[^)]*\)", re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.S)
    ):
        assert (page.parent / target).exists(), target


def test_the_architecture_names_real_files():
    text = (ROOT / "docs/architecture.md").read_text()
    names = re.findall(r"`([\w/.]+(?:/|\.(?:py|h|j2)))`", text)
    assert len(names) > 30
    for name in set(names) - {"generated/"}:
        assert (ROOT / name).exists() or (ROOT / "cli/opgen" / name).exists(), name
    for word, name in re.findall(r"`([A-Z_]+)` in `(\S+)`", text):
        assert f"\n{word} = " in (ROOT / "cli/opgen" / name).read_text()
