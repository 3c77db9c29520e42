"""`generate` loses nothing, and `check` sees whatever differs."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ship.tools import capped, contents, entry, findings, opgen, process, python, save

CORE = Path("generated/opgen/cores/twice.cc")


@pytest.fixture(autouse=True)
def generated(_in_an_empty_folder):
    save(entry(), entry("other", "out = x + 1"))
    assert opgen("generate").exit_code == 0
    return contents()


def found():
    return [(finding["code"], finding["file"]) for finding in findings()]


def test_a_second_run_touches_nothing():
    stats = {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in Path("generated").rglob("*")}
    assert " 0 written" in opgen("generate").stdout
    assert stats == {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in stats}
    assert found() == []


def test_a_stale_file_shows_its_diff_and_the_remedy(generated):
    save(entry(compute="out = x * 3"))
    report = opgen("check")
    assert report.exit_code == 1 and ("output-stale", str(CORE)) in found()
    assert "run `opgen generate`" in report.stdout and "\n    +" in report.stdout
    assert contents() == generated
    opgen("generate")
    changed = [name for name, data in contents().items() if data != generated[name]]
    assert changed and all("twice" in name for name in changed) and found() == []


def test_a_missing_file_comes_back(generated):
    CORE.unlink()
    assert found() == [("output-missing", str(CORE))]
    opgen("generate")
    assert contents() == generated


@pytest.mark.parametrize(
    "change",
    [lambda text: text + "// mine\n", lambda text: "// mine\n" + text, lambda text: "mine", lambda text: ""],
    ids=["appended", "above the stamp", "foreign", "emptied"],
)
def test_someones_work_stops_the_whole_run_until_forced(change):
    CORE.write_text(change(CORE.read_text()))
    assert found() == [("output-edited", str(CORE))]
    save(entry("other", "out = x + 2"))
    before, result = contents(), opgen("generate")
    assert result.exit_code == 1 and "`opgen generate --force`" in result.stderr
    assert contents() == before
    assert opgen("generate", "--force").exit_code == 0 and found() == []


def test_orphans_go_and_other_files_stay():
    mine = [Path("generated/notes.txt"), CORE.with_name("mine.cc"), CORE.with_name("copy_of_twice.cc")]
    for path, text in zip(mine, ["notes", "// mine", CORE.read_text()], strict=True):
        path.write_text(text)
    Path("op_specs/twice.yaml").unlink()
    assert ("output-orphaned", str(CORE)) in found()
    assert opgen("generate", "--force").exit_code == 0
    assert [name for name in contents() if "twice" in name] == ["opgen/cores/copy_of_twice.cc"]
    assert all(path.exists() for path in mine) and found() == []


def test_an_edited_orphan_stays_until_forced():
    CORE.write_text(CORE.read_text() + "// mine\n")
    Path("op_specs/twice.yaml").unlink()
    assert opgen("generate").exit_code == 1 and CORE.exists()
    assert opgen("generate", "--force").exit_code == 0 and not CORE.exists()


def test_a_spec_with_an_error_removes_nothing(generated):
    for broken in (entry(compute="out = nothing"), entry(args="(")):
        save(broken)
        assert opgen("generate", "--force").exit_code == 1
        assert contents() == generated


@pytest.mark.parametrize("link", [CORE, CORE.parent, Path("generated/paddle")])
def test_a_link_leads_nowhere_outside(link, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    shutil.rmtree(link) if link.is_dir() else link.unlink()
    link.symlink_to(outside / "new" if link == CORE else outside)
    assert found() == [("output-edited", str(link))]
    assert opgen("generate", "--force").exit_code == 1 and not any(outside.iterdir())


def test_a_checkout_with_crlf_passes():
    Path("op_specs/twice.yaml").write_text(
        "- op: twice\n  doc: |\n    One.\n    Two.\n  args: (Tensor x)\n  output: Tensor(out)\n"
        "  kernel: {dtypes: [float32]}\n  compute: |\n    y = x\n    out = y * 2\n"
    )
    opgen("generate")
    for path in filter(Path.is_file, Path().rglob("*")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert found() == [] and " 0 written" in opgen("generate").stdout


def _whole_and_then_mended(old):
    after = {name: data for name, data in contents().items() if not name.endswith(".opgen-partial")}
    opgen("generate", "--out", "clean")
    new = contents("clean")
    assert after != new and all(data in (old.get(name), new[name]) for name, data in after.items())
    assert old.keys() <= after.keys()
    assert opgen("generate").exit_code == 0 and contents() == new


@pytest.mark.parametrize("replaced", [0, 3])
def test_a_kill_leaves_every_file_whole(generated, replaced):
    save(entry(compute="out = x * 3", backward="auto"))
    Path("generated/CMakeLists.txt").unlink()
    code = f"""
        import itertools, os, sys
        from opgen.commands import main
        count = itertools.count()
        sys.dont_write_bytecode = True
        def die(event, _):
            if event == "os.rename" and next(count) == {replaced}:
                os.kill(os.getpid(), 9)
        sys.addaudithook(die)
        main(["generate"])
    """
    assert python(code, check=False).returncode == -signal.SIGKILL
    assert any(name.endswith(".opgen-partial") for name in contents())
    _whole_and_then_mended({name: data for name, data in generated.items() if name != "CMakeLists.txt"})


def test_a_full_disk_leaves_every_file_whole(generated):
    save(entry(compute="out = x * 3", backward="auto"))
    result = process(
        "generate", check=False, preexec_fn=capped(FSIZE=700), env={"PYTHONDONTWRITEBYTECODE": 1}
    )
    assert result.returncode == 2 and result.stderr.startswith("error: ") and "generated/" in result.stderr
    assert not any(name.endswith(".opgen-partial") for name in contents())
    _whole_and_then_mended(generated)


def test_the_bytes_depend_on_the_specs_alone(generated):
    args = "(Tensor x, Tensor w, Tensor[] more, int axis, bool flag, str mode)"
    text = "y = x if w is None else x * w\nif flag and mode in ['a', 'b']:\n  y = y + sum(more)\n"
    text += "out = exp(y - max(y, axis, True)) * uniform(y.shape, y.dtype)"
    kernel = {"dtypes": ["float16", "float32"], "backends": ["cpu", "gpu"]}
    rich = entry("rich", text, args, optional="w", backward="auto", kernel=kernel, doc="Café.")
    save(rich)
    shutil.copytree("op_specs", "else where/é")
    process("generate", env={"PYTHONHASHSEED": 1})
    files = sorted(Path("else where/é").iterdir(), reverse=True)
    other = {"PYTHONHASHSEED": 2, "LC_ALL": "C", "PYTHONMALLOC": "malloc"}
    process("generate", *(path.absolute() for path in files), "--out", "again", env=other)
    assert contents("again") == contents()


def test_watch_follows_edits_and_outlives_mistakes():
    command = [sys.executable, "-m", "opgen", "generate", "--watch"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}

    def edit(compute):
        save(entry(compute=compute), folder="draft")
        os.replace("draft/twice.yaml", "op_specs/twice.yaml")

    def start():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.alarm(300)

    with subprocess.Popen(command, preexec_fn=start, **pipes) as watcher:
        try:
            assert " 0 written" in watcher.stdout.readline()
            edit("out = nothing")
            assert "`nothing` is not defined" in watcher.stdout.readline()
            edit("out = x * 12345")
            assert any("written" in line for line in watcher.stdout) and "12345" in CORE.read_text()
        finally:
            watcher.send_signal(signal.SIGINT)
    assert watcher.returncode == 0
