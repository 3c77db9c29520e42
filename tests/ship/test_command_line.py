import os
import pty
import re
import subprocess
import sys
from importlib.metadata import version

import click
import pytest
from click.testing import CliRunner

from opgen.commands import main
from ship.tools import entry, opgen, process, save

COMMANDS = main.list_commands(click.Context(main))


def test_version():
    assert version("opgen") in opgen("--version").stdout


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(name):
    assert re.search(rf"^  {name} +[A-Z]", opgen("--help").stdout, re.MULTILINE)
    assert opgen(name, "-h").stdout.startswith("Usage: ")


def test_a_mistyped_command_gets_a_hint():
    result = opgen("generat")
    assert result.exit_code == 2 and "`generate`" in result.stderr


@pytest.mark.parametrize(
    ("words", "offered"),
    [("opgen ge", "generate"), ("opgen build --target p", "paddle"), ("opgen test --se", "--seed")],
)
def test_completion(words, offered):
    env = {"_OPGEN_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    assert CliRunner().invoke(main, env=env, prog_name="opgen").stdout == f"plain,{offered}\n"


def test_doctor_finds_what_these_tests_use():
    result = opgen("doctor")
    assert result.exit_code == 0
    for what in (r"C\+\+ compiler", "cache", "ninja", "tvm-ffi"):
        assert re.search(rf"^{what} +ok ", result.stdout, re.MULTILINE)


def test_doctor_tries_the_compiler_and_says_what_to_install(monkeypatch):
    monkeypatch.setenv("OPGEN_CXXFLAGS", "-nostdinc")
    monkeypatch.setattr("opgen.build.toolchain.package_version", lambda *names: None)
    result = opgen("doctor")
    assert result.exit_code == 1 and "cannot build C++17 with OpenMP" in result.stdout
    assert "pip install paddlepaddle==3.3.1" in result.stdout


def test_a_locale_without_accents_gives_no_traceback():
    save(entry(), folder="é")
    result = process("generate", "é", "--out", "数", env={"PYTHONIOENCODING": "ascii"})
    assert "written" in result.stdout


def on_a_terminal(*words, **env):
    """All that a command shows, when no work is too short for a progress bar."""
    code = "from opgen.commands import _progress, main; _progress._QUIET_SECONDS = 0; main()"
    reader, writer = pty.openpty()
    shown = b""
    base = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    command = [sys.executable, "-c", code, *words]
    with subprocess.Popen(command, stdout=writer, stderr=writer, env=base | {"TERM": "xterm"} | env):
        os.close(writer)
        try:
            while block := os.read(reader, 1 << 16):
                shown += block
        except OSError:  # how a terminal says that its other end has closed
            pass
    os.close(reader)
    return shown.decode(), subprocess.run(command, capture_output=True, text=True)


COLOUR = re.compile(r"\x1b\[(\d+;)*[39][0-8][;m]")


def test_progress_shows_on_a_terminal_and_not_in_a_pipe():
    save(entry(), entry("other"))
    shown, piped = on_a_terminal("generate")
    assert "Generating" in shown and COLOUR.search(shown)
    assert piped.stderr == "" and piped.stdout.count("\n") == 1


@pytest.mark.parametrize("command", ["generate", "list", "check"])
def test_no_color(command):
    save(entry(), entry("other"))
    shown, piped = on_a_terminal(command, NO_COLOR="1")
    assert shown and not COLOUR.search(shown) and "\x1b" not in piped.stdout + piped.stderr
