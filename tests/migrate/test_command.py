"""The command: what it writes, what it leaves alone, and what it does with bad input."""

import shutil
import subprocess
import sys

import pytest


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def affine(fixtures):
    return fixtures / "operators/affine_op.cc"


def test_op_picks_one(migrate, fixtures, tmp_path):
    report = migrate(fixtures / "operators", "--op", "cube", "--to", tmp_path)
    assert (list(report.ops), report.exit_code) == (["cube"], 0)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cube", "cube.yaml"]


def test_unknown_op_and_empty_sources(opgen, affine, tmp_path):
    result = opgen("migrate", affine, "--op", "afine", "--to", tmp_path)
    assert (result.exit_code, "did you mean `affine`" in result.stderr) == (2, True)
    result = opgen("migrate", tmp_path, "--to", tmp_path)
    assert (result.exit_code, "register no operator" in result.stderr) == (2, True)


def test_a_pipe_gets_only_the_summary(opgen, affine, tmp_path):
    result = opgen("migrate", affine, "--to", tmp_path)
    assert (result.stdout, result.stderr) == ("1 converted, 0 partial, 0 refused\n", "")


def test_edited_files_are_overwritten_only_when_asked(migrate, affine, tmp_path):
    migrate(affine, "--to", tmp_path)
    first = snapshot(tmp_path)
    assert migrate(affine, "--to", tmp_path).exit_code == 0
    (tmp_path / "affine.yaml").write_text("# mine\n")
    (tmp_path / "affine/affine_kernel.cc").unlink()
    edited = snapshot(tmp_path)
    report = migrate(affine, "--to", tmp_path)
    assert (report.exit_code, snapshot(tmp_path)) == (1, edited)
    assert "--force" in report.problems[0]["reason"]
    assert migrate(affine, "--to", tmp_path, "--force").exit_code == 0
    assert snapshot(tmp_path) == first


def test_a_run_that_fails_leaves_no_spec_and_the_next_recovers(opgen, affine, tmp_path, monkeypatch):
    from opgen.migrate import output

    def fill_up(path, data):
        if "grad_kernel" in path.name:
            raise OSError(28, "No space left on device")
        write(path, data)

    write = output.write_atomic
    with monkeypatch.context() as patch:
        patch.setattr(output, "write_atomic", fill_up)
        assert opgen("migrate", affine, "--to", tmp_path).exit_code == 2
    assert not (tmp_path / "affine.yaml").exists()
    assert opgen("migrate", affine, "--to", tmp_path).exit_code == 0


def test_diff_writes_nothing(opgen, affine, tmp_path):
    result = opgen("migrate", affine, "--to", tmp_path / "out", "--diff")
    assert "+- op: affine\n" in result.stdout
    assert not (tmp_path / "out").exists()


def test_output_depends_on_neither_place_nor_line_ends(migrate, migrated, fixtures, tmp_path):
    copy = shutil.copytree(fixtures / "operators", tmp_path / "déjà vu")
    for path in filter(lambda path: path.is_file(), copy.rglob("*")):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    before = snapshot(copy)
    migrate(copy, "--to", tmp_path / "out")
    written = snapshot(tmp_path / "out")
    assert len(written) > 30
    assert written.items() <= snapshot(migrated.folder).items()
    assert snapshot(copy) == before


REGISTERED = "REGISTER_OPERATOR(odd, Odd, M);"
MAKER = "class M : public framework::OpProtoAndCheckerMaker { %s };" + REGISTERED


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("class Open {", "never closed"),
        ("#if 1\n", "no `#endif`"),
        ("int x = " + "(" * 5000, "nest deeper"),
        ("namespace a {" * 100, "nest deeper"),
        (" " * (5 << 20), "larger than"),
        ("".join(f"#define M{i + 1} M{i} M{i}\n" for i in range(50)) + "M50", "expand to more than"),
        (MAKER % "void Make() { Make(); }", "more than"),
        (MAKER % ('void Make() { std::string s = "ab";' + "s += s;" * 60 + "}"), "longer than"),
        (MAKER % "void Make() { while (More()) {} }", "cannot tell"),
        (MAKER % 'void Make() { AddAttr<int>("a", "").SetDefault(Guess()); }', "not a constant"),
        (MAKER % 'void Make() { AddAttr<BlockDesc*>("block", ""); }', "a kernel cannot take"),
        ("class M : M {};" + REGISTERED, "derive from each other"),
        ('PD_BUILD_OP("quoted").Inputs({"X"});', "not the name of an op"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_reported_and_the_rest_goes_on(migrate, affine, tmp_path, text, reason):
    (tmp_path / "bad.cc").write_text(text)
    report = migrate(tmp_path / "bad.cc", affine, "--to", tmp_path / "out")
    problems = report.problems + [problem for op in report.ops.values() for problem in op["problems"]]
    assert any(reason in found["reason"] and found["file"].endswith("bad.cc") for found in problems), problems
    assert (report.ops["affine"]["status"], report.exit_code) == ("converted", 1)


def test_workers_write_what_one_process_writes(migrated, fixtures, tmp_path):
    script = "from opgen.migrate import workers; workers.BATCH = 2; from opgen.commands import main; main()"
    sources = [fixtures / "operators", fixtures / "custom"]
    subprocess.run([sys.executable, "-c", script, "migrate", *sources, "--to", tmp_path], capture_output=True)
    assert snapshot(tmp_path) == snapshot(migrated.folder)
