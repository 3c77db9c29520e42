import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from opgen.commands import main

FIXTURES = Path(__file__).parent / "fixtures"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_migrate(*arguments):
    result = run("migrate", *arguments, "--format", "json")
    assert result.exit_code in (0, 1), result.output
    report = json.loads(result.stdout)
    ops = {op["name"]: op for op in report["ops"]}
    return SimpleNamespace(**report | {"ops": ops, "exit_code": result.exit_code})


@pytest.fixture(scope="session")
def fixtures():
    return FIXTURES


@pytest.fixture(scope="session")
def opgen():
    return run


@pytest.fixture(scope="session")
def migrate():
    """Runs `opgen migrate` and returns its report, with the ops by name."""
    return run_migrate


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    """The C++ fixtures, migrated once: the report, with the folder of the specs."""
    folder = tmp_path_factory.mktemp("migrated")
    report = run_migrate(FIXTURES / "operators", FIXTURES / "custom", "--to", folder)
    report.folder = folder
    return report


@pytest.fixture(scope="session")
def migrated_rules(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rules")
    report = run_migrate(FIXTURES / "rules", "--to", folder, "--ops", FIXTURES / "rules/ops")
    report.folder = folder
    return report
