import json
import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from opgen.commands import main

FIXTURES = Path(__file__).parent / "fixtures"


class Project:
    """A scratch folder that holds the fixture tree and plugin, and is the working folder."""

    def __init__(self, root):
        self.root = root

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def edit(self, *changes):
        """Each change is (the end of one file's path, old text, new text). No old text appends."""
        for name, old, new in changes:
            (path,) = (path for path in self.root.rglob("*") if path.as_posix().endswith(f"/{name}"))
            text = path.read_text()
            assert old in text
            path.write_text(text.replace(old, new, 1) if old else text + new)

    def run(self, *words):
        return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)

    def findings(self, *words):
        result = self.run("check", "--format", "json", *words)
        found = json.loads(result.stdout)
        assert result.exit_code == bool(found)
        return found


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


def _outside(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to {what}")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def paddle_yaml():
    return _outside("OPGEN_PADDLE_YAML", "paddle/phi/ops/yaml of Paddle at commit 953aeea73c")


@pytest.fixture(scope="session")
def paddle_tree():
    return _outside("OPGEN_PADDLE_TREE", "a checkout of Paddle at commit 953aeea73c")
