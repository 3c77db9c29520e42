"""The cache: shared by processes, private, mended when damaged, and asked for no more than it lacks."""

import os
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import opgen as package
from opgen.build import jobs, toolchain
from opgen.build.builder import build
from opgen.build.cache import KEPT_DAYS, Cache
from opgen.build.recipes import Options, Recipes
from ship.tools import entry, opgen, process, python, save

X = np.ones(1, "float32")


def script(name, text):
    Path(name).write_text(f"#!/bin/sh\n{text}\n")
    Path(name).chmod(0o755)
    return str(Path(name).absolute())


@pytest.fixture
def fresh():
    """A number that no earlier run has compiled."""
    return 1000 + int.from_bytes(os.urandom(3), "little") // 2


@pytest.fixture
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("OPGEN_CACHE", str(tmp_path / "my cache é"))
    return Cache()


@pytest.fixture
def compiled(monkeypatch):
    """The stems of what has been compiled or linked since it was last cleared."""
    stems, adopt = [], Cache.adopt

    def record(cache, path, name):
        stems.append(name.partition("-")[0] + path.suffix)
        adopt(cache, path, name)

    monkeypatch.setattr(Cache, "adopt", record)
    return stems


def test_an_edit_gives_the_new_op_and_compiles_only_what_depends_on_it(compiled, fresh):
    save(entry("inner"), entry("outer", "out = inner(x) + 1"), entry())
    before = package.load()
    compiled.clear()
    save(entry(doc="Only words."))
    assert package.load().twice.__doc__.startswith("Only words.") and compiled == []
    save(entry("inner", f"out = x * {fresh}"))
    after = package.load()
    assert sorted(compiled) == ["inner.o", "libinner.so", "libouter.so", "outer.o"]
    assert (before.outer(X)[0], after.outer(X)[0]) == (3, fresh + 1)


def test_processes_compile_one_op_once_through_the_launcher(fresh):
    save(entry())
    package.load()
    save(entry(compute=f"out = x * {fresh}"))
    env = {"OPGEN_LAUNCHER": script("the launcher", f'echo "$@" >> {Path("log").absolute()}; exec "$@"')}
    env["OPGEN_LAUNCHER"] = f"'{env['OPGEN_LAUNCHER']}'"
    code = f"""
        import sys; sys.modules["torch"] = None  # which would take seconds to import
        import numpy, opgen
        assert opgen.load().twice(numpy.ones(1, "float32")) == {fresh}
    """
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: python(code, env=env), range(3)))
    assert Path("log").read_text().count("opgen/cores/twice.cc") == 1


@pytest.mark.parametrize("damage", ["truncated", "changed", "removed"])
def test_damaged_entries_are_rebuilt(damage):
    save(entry(f"mended_{damage}"))
    result = build([Path("op_specs")], Options())
    pattern = {"truncated": "lib{}-*.so", "changed": "{}-*.py", "removed": "lib{}-*.so"}[damage]
    paths = [*result.folder.glob(pattern.format(f"mended_{damage}"))]
    paths += result.folder.glob(f"mended_{damage}-*.json") if damage == "truncated" else []
    assert paths
    for path in paths:
        data = path.read_bytes()
        path.unlink()
        if damage != "removed":
            path.write_bytes(
                data[: len(data) // 2] if damage == "truncated" else data.replace(b"def", b"fed")
            )
    assert package.load()[f"mended_{damage}"](X)[0] == 2


def test_the_cache_is_private(own_cache, monkeypatch, tmp_path):
    own_cache.folder.chmod(0o777)
    assert stat.S_IMODE(Cache().folder.stat().st_mode) == 0o700
    own_cache.folder.rmdir()
    own_cache.folder.symlink_to(tmp_path)
    with pytest.raises(package.OpgenError, match="not yours"):
        Cache()
    # To another user, a folder that this one has made under that user's name is not theirs.
    other = os.getuid() + 1
    monkeypatch.setattr(os, "getuid", lambda: other)
    with pytest.raises(package.OpgenError, match="not yours"):
        Cache()


def test_the_key_covers_compiler_flags_processor_and_framework(own_cache, monkeypatch):
    def keys():
        toolchain.identity.cache_clear()
        recipes = Recipes(Options(), own_cache)
        return recipes.identity, recipes.runtimes[0].name

    monkeypatch.setenv("CXX", script("cxx", "echo 1"))
    changes = [
        lambda: script("cxx", "echo 2"),
        lambda: monkeypatch.setenv("OPGEN_CXXFLAGS", "-DMINE"),
        lambda: monkeypatch.setenv("OPGEN_MARCH", "nocona"),
        lambda: monkeypatch.setattr(toolchain, "_processor", lambda: "another"),
        lambda: monkeypatch.setattr(toolchain, "package_version", lambda *names: "99"),
    ]
    seen = [keys()]
    assert keys() == seen[0]
    for change in changes:
        change()
        seen.append(keys())
    toolchain.identity.cache_clear()
    assert all(len(set(column)) == len(seen) for column in zip(*seen, strict=True))


def shell_job(stem, line):
    return jobs.Job(stem, ".txt", ("sh", "-c", line, jobs.OUTPUT), "")


def test_a_killed_build_is_swept_and_a_live_one_is_not(own_cache):
    code = """
import sys
from opgen.build import cache, jobs
line = 'echo half > "$0"; : > "$1"; sleep 600'
job = jobs.Job("slow", ".txt", ("sh", "-c", line, jobs.OUTPUT, sys.argv[1]), "")
jobs.run([job], cache.Cache())
"""
    started = Path("started").absolute()
    with subprocess.Popen([sys.executable, "-c", code, started], start_new_session=True) as builder:
        try:
            while not started.exists():
                assert builder.poll() is None
                time.sleep(0.05)
            assert jobs.run([shell_job("a", 'echo > "$0"')], own_cache) == {}
            assert len(list(own_cache.folder.glob("build-*"))) == 1
        finally:
            builder.kill()
            os.killpg(builder.pid, signal.SIGTERM)  # ninja, which stops the job
    assert jobs.run([shell_job("b", 'echo > "$0"')], own_cache) == {}
    assert not [*own_cache.folder.glob("build-*"), *own_cache.folder.glob("slow*")]


def test_only_long_unused_files_are_swept(own_cache):
    long_ago = time.time() - (KEPT_DAYS + 1) * 86400
    for name in ("used", "unused"):
        own_cache.put(name, b"1")
    for path in own_cache.folder.iterdir():
        os.utime(path, (long_ago, long_ago))
    assert Cache().has("used")
    jobs.run([shell_job("a", 'echo > "$0"')], own_cache)
    assert Cache().has("used") and not list(own_cache.folder.glob("unused*"))


def test_a_failed_job_leaves_nothing_and_stops_no_other(own_cache):
    bad, good = shell_job("bad", 'echo half > "$0"; echo broke; exit 1'), shell_job("good", 'echo > "$0"')
    assert jobs.run([bad, good], own_cache) == {bad.name: (bad, "broke\n")}
    assert own_cache.has(good.name) and not (own_cache.folder / bad.name).exists()


def test_a_failed_core_is_tied_to_its_formula(monkeypatch, fresh):
    save(entry())
    package.load()
    save(entry(compute=f"out = x * {fresh}"))
    # This launcher breaks the op's core alone.
    broken = 'case "$*" in *cores/twice.cc*) exec "$@" -Dcall=1;; *) exec "$@";; esac'
    monkeypatch.setenv("OPGEN_LAUNCHER", script("launcher", broken))
    result = opgen("build")
    assert result.exit_code == 1
    assert "op_specs/twice.yaml:5:" in result.stderr and "[compile-failed]" in result.stderr
    assert "In file included" not in result.stderr.split("\n")[1] and result.stderr.count("\n") < 15


@pytest.mark.exhaustive
def test_a_failed_source_is_tied_to_its_line():
    pytest.importorskip("paddle")
    kernel = {"dtypes": ["float32"], "source": "my kernel.cc"}
    save(entry("by_hand", None, kernel=kernel, infer_meta={"func": "UnchangedInferMeta"}))
    Path("op_specs/my kernel.cc").write_text(
        "#include <vector>\n\nnamespace phi {\ntemplate <typename T, typename Context>\n"
        "void ByHandKernel(const Context& dev_ctx, const DenseTensor& x, DenseTensor* out) {\n"
        "  dev_ctx.template Alloc<T>(oot);\n}\n}\n"
    )
    result = process("build", "--target", "paddle", check=False)
    assert result.returncode == 1 and result.stderr.startswith("op_specs/my kernel.cc:6:")
    assert "'oot' was not declared" in result.stderr.split("\n")[0]


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [("CXX", "no-such-compiler", "install g++"), ("OPGEN_JOBS", "many", "OPGEN_JOBS"), ("CXX", "'", "CXX")],
)
def test_a_bad_setting_is_named(own_cache, monkeypatch, variable, value, words):
    save(entry())
    monkeypatch.setenv(variable, value)
    result = opgen("build")
    assert result.exit_code == 2 and words in result.stderr
    report = opgen("doctor")
    assert report.exit_code == 1 and any(
        "MISSING" in row and words in row for row in report.stdout.split("\n")
    )
