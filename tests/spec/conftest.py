import pytest
from click.testing import CliRunner

from opgen.commands import main
from opgen.spec.load import load_specs


@pytest.fixture
def spec(tmp_path, monkeypatch):
    """The path of a spec file in the default folder, under the working folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "op_specs").mkdir()
    return tmp_path / "op_specs" / "a.yaml"


@pytest.fixture
def load(spec):
    def load(text):
        spec.write_bytes(text.encode() if isinstance(text, str) else text)
        return load_specs([spec.parent])

    return load


@pytest.fixture
def run(spec):
    return lambda *words: CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False)
