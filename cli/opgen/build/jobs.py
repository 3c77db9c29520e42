"""Runs, with ninja, the compiles and links whose results the cache lacks."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import ninja

from opgen.build.cache import Cache, digest
from opgen.diagnostics import OpgenError

OUTPUT = "<output>"
SOURCE = "<source>"
Progress = Callable[[int, int], None]

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include "([^"\n]+)"', re.MULTILINE)
_STATUS = re.compile(r"<opgen \d+/\d+> (\S+)")


@dataclass(frozen=True, eq=False)
class Job:
    """A command and all that it reads. Another job in its place stands for that job's result."""

    stem: str
    suffix: str
    command: "tuple[str | Job, ...]"
    identity: str  # of the compiler, and of the headers outside `files`
    source: str = ""
    files: Mapping[str, str] = field(default_factory=dict)
    launcher: tuple[str, ...] = ()
    owner: str = ""  # the op, for messages

    @cached_property
    def name(self) -> str:
        parts = [part.name if isinstance(part, Job) else part for part in self.command]
        key = digest(parts, self.identity, self.source, sorted(self.files.items()))
        return f"{self.stem}-{key}{self.suffix}"

    @property
    def needs(self) -> list["Job"]:
        return [part for part in self.command if isinstance(part, Job)]


def included(source: str, files: Mapping[str, str]) -> dict[str, str]:
    """A source and those of `files` that it includes, so that no other edit makes it compile again."""
    found, pending = {}, [source]
    while pending:
        if (name := pending.pop()) in files and name not in found:
            found[name] = files[name]
            pending += _INCLUDE.findall(files[name])
    return found


def _missing(jobs: Iterable[Job], cache: Cache) -> dict[str, Job]:
    found: dict[str, Job] = {}
    pending = list(jobs)
    while pending:
        if (job := pending.pop()).name not in found and not cache.has(job.name):
            found[job.name] = job
            pending += job.needs
    return found


def _escaped(text: str) -> str:
    if "\n" in text:
        raise OpgenError(f"a path or flag has a line break, which a build cannot take: {text!r}")
    return text.replace("$", "$$")


def _statements(jobs: Mapping[str, Job], cache: Cache) -> Iterator[str]:
    yield "rule run\n  command = $line\n  description = $out\n"
    for name, job in jobs.items():
        words = []
        for part in (*job.launcher, *job.command):
            if isinstance(part, Job):
                # A precompiled header is named by the header that it stands for.
                words.append(
                    (f"../{part.name}" if part.name in jobs else str(cache.folder / part.name)).removesuffix(
                        ".gch"
                    )
                )
            else:
                words.append(
                    {OUTPUT: f"../{name}", SOURCE: job.source}.get(part, part.replace("<name>", name))
                )
        line = f"cd {name}.d && {shlex.join(words)}"
        needs = " ".join(need.name for need in job.needs if need.name in jobs)
        yield f"build {name}: run {needs}\n  line = {_escaped(line)}\n"


def parallel_jobs() -> int:
    text = os.environ.get("OPGEN_JOBS") or str(len(os.sched_getaffinity(0)))
    if not text.isdecimal() or int(text) == 0:
        raise OpgenError(f"OPGEN_JOBS must be a number above 0, not {text!r}")
    return int(text)


def run(jobs: Iterable[Job], cache: Cache, progress: Progress | None = None) -> dict[str, tuple[Job, str]]:
    """Gives each job that failed, with what it printed. Whatever succeeded is kept.

    `progress` is first called once the compilers have started, so it may do other work meanwhile.
    """
    wanted = list(jobs)
    if not (missing := _missing(wanted, cache)):
        return {}
    with cache.workshop(missing) as work:
        if not (missing := _missing(wanted, cache)):
            return {}  # Another process has built them.
        for name, job in missing.items():
            (work / f"{name}.d").mkdir()
            for path, text in job.files.items():
                (work / f"{name}.d" / path).parent.mkdir(parents=True, exist_ok=True)
                (work / f"{name}.d" / path).write_text(text, encoding="utf-8")
        (work / "build.ninja").write_bytes(os.fsencode("".join(_statements(missing, cache))))
        printed: dict[str, str] = {}
        try:
            _run_ninja(work, printed, lambda: progress(len(printed), len(missing)) if progress else None)
        finally:
            done = _succeeded(work)
            for name in done:
                cache.adopt(work / name, name)
    failed = {name: (missing[name], printed[name]) for name in printed if name in missing.keys() - done}
    if len(done) < len(missing) and not failed:
        raise OpgenError(f"ninja did not finish: {printed.get('', '').strip()}")
    return failed


def _succeeded(work: Path) -> set[str]:
    log = work / ".ninja_log"
    rows = [line.split("\t") for line in log.read_text().splitlines()] if log.exists() else []
    return {row[3] for row in rows if len(row) == 5}


def _run_ninja(work: Path, printed: dict[str, str], report: Callable[[], None]) -> None:
    command = [str(Path(ninja.BIN_DIR, "ninja")), "-k", "0", "-j", str(parallel_jobs())]
    environment = {**os.environ, "NINJA_STATUS": "<opgen %f/%t> ", "LC_ALL": "C", "TERM": "dumb"}
    for name in ("LD_PRELOAD", "CLICOLOR_FORCE", "FORCE_COLOR"):
        environment.pop(name, None)
    with subprocess.Popen(
        command,
        cwd=work,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        try:
            report()
            current = ""
            for line in process.stdout or ():
                if status := _STATUS.match(line):
                    current = status[1]
                    printed[current] = ""
                    report()
                elif not line.startswith(("FAILED: ", "cd ", "ninja: build stopped", "ninja: no work")):
                    printed[current] = printed.get(current, "") + line
        except BaseException:
            process.terminate()  # ninja then stops its compilers
            process.wait()
            raise
