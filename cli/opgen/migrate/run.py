"""One run of `opgen migrate`: finds the sources, and converts each op in memory."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opgen.cxx.project import SOURCE_SUFFIXES, SUFFIXES
from opgen.diagnostics import OpgenError, suggest
from opgen.migrate.legacy.migration import LegacyOps
from opgen.migrate.legacy.registry import is_test
from opgen.migrate.names import read_renames
from opgen.migrate.report import STATUSES, Migrated, Problem
from opgen.migrate.workers import Job, convert_all
from opgen.spec.load import no_collection

if TYPE_CHECKING:
    from opgen.migrate.rules.migration import CompositeRules

# Takes a label, and gives a function of the steps done and their total.
Progress = Callable[[str], AbstractContextManager[Callable[[int, int], None]]]


@dataclass
class Migration:
    ops: list[Migrated] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)  # those of a file, and not of an op
    rules: "CompositeRules | None" = None

    def count(self, status: str) -> int:
        return sum(op.status == status for op in self.ops)

    def as_text(self) -> str:
        lines = [problem.shown for problem in self.problems]
        for op in self.ops:
            lines += [f"{op.name}: {op.status}"] if op.problems else []
            for part, found in op.problems.items():
                more = f" (and {len(found) - 1} more)" if len(found) > 1 else ""
                lines.append(f"  {part}: {found[0].shown}{more}")
        return "\n".join([*lines, ", ".join(f"{self.count(status)} {status}" for status in STATUSES)])

    def as_json(self) -> dict[str, Any]:
        return {
            "summary": {status: self.count(status) for status in STATUSES},
            "ops": [op.as_json() for op in self.ops],
            "problems": [problem.as_json() for problem in self.problems],
        }


def _files(sources: Sequence[Path]) -> Iterator[Path]:
    for source in sources:
        if source.is_dir():
            found = (Path(folder, name) for folder, _, names in os.walk(source) for name in names)
            yield from sorted(path for path in found if path.is_file() and not is_test(path))
        elif source.suffix in (*SUFFIXES, ".py"):
            yield source
        else:
            raise OpgenError(f"{source} is neither C++ nor Python")


def _has_rules(path: Path) -> bool:
    with path.open("rb") as stream:
        return any(re.match(rb"@[\w.]*(REGISTER_COMPOSITE|register_decomp)\b", line) for line in stream)


def _in_spec(roots: Sequence[Path], problem: Problem) -> str:
    """The path starts at the folder that was migrated, so that a spec is the same on every machine."""
    path = Path(os.path.abspath(problem.span.file))
    inside = (path.relative_to(root) for root in roots if path.is_relative_to(root))
    return str(problem._replace(span=problem.span._replace(file=next(inside, Path(path.name)).as_posix())))


def _reported(files: Sequence[Path], progress: Progress) -> Iterator[Path]:
    with progress("Reading") as report:
        for done, path in enumerate(files):
            report(done, len(files))
            yield path


def migrate(
    sources: Sequence[Path], only: Sequence[str], ops_folder: Path | None, progress: Progress
) -> Migration:
    """`only` picks ops by their old or new names."""
    files = list(dict.fromkeys(_files(sources)))
    renames = read_renames(ops_folder) if ops_folder else {}
    roots = [Path(os.path.abspath(source if source.is_dir() else source.parent)) for source in sources]
    where = partial(_in_spec, roots)
    migration = Migration()
    jobs: dict[str, tuple[str, Job]] = {}  # by new name, with the old one
    with no_collection():
        legacy = LegacyOps(_reported([p for p in files if p.suffix in SOURCE_SUFFIXES], progress), renames)
        jobs |= {new: (old, partial(legacy.migrate, old, where)) for old, new in legacy.names.items()}
        migration.problems += legacy.problems
        if python_files := [path for path in files if path.suffix == ".py" and _has_rules(path)]:
            from opgen.migrate.rules.migration import CompositeRules  # libcst is slow to import

            rules = migration.rules = CompositeRules(python_files, ops_folder, renames, taken=jobs)
            jobs |= {new: (old, partial(rules.migrate, new, where)) for new, old in rules.names.items()}
            migration.problems += rules.problems
        chosen = _chosen({new: old for new, (old, _) in jobs.items()}, only)
        if not chosen and not migration.problems:
            raise OpgenError("the sources register no operator and hold no composite rule")
        with progress("Converting") as report:
            for batch in convert_all([jobs[name][1] for name in chosen]):
                migration.ops += batch
                report(len(migration.ops), len(chosen))
    return migration


def _chosen(old_names: dict[str, str], only: Sequence[str]) -> list[str]:
    """A name that one op had and another has now means the one that had it."""
    chosen = set()
    for name in only:
        found = [new for new, old in old_names.items() if old == name] or [
            new for new in old_names if new == name
        ]
        if not found:
            raise OpgenError(f"the sources have no op `{name}`; {suggest(name, old_names.values(), 'ops')}")
        chosen.update(found)
    return sorted(chosen if only else old_names)
