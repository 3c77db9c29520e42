"""Puts a migration's files in place, without overwriting anything unasked."""

from collections.abc import Sequence
from difflib import unified_diff
from pathlib import Path
from typing import NamedTuple

from opgen.diagnostics import Span
from opgen.emit.writer import write_atomic
from opgen.migrate.report import Problem
from opgen.migrate.run import Migration


class Change(NamedTuple):
    path: Path
    old: bytes | None
    new: bytes

    @property
    def diff(self) -> str:
        old, new = ((data or b"").decode(errors="replace").splitlines(True) for data in (self.old, self.new))
        return "".join(
            unified_diff(old, new, "/dev/null" if self.old is None else str(self.path), str(self.path))
        )


def plan_changes(migration: Migration, folder: Path, *, force: bool, remove: bool) -> list[Change]:
    """In an order that is safe to stop in: an op's sources, then its spec, and the removal of rules last.

    An op with a file that exists and differs is left alone as a whole, and reported.
    """
    changes: list[Change] = []
    placed = []
    for op in migration.ops:
        own = []
        for name in sorted(op.files, key=lambda name: name.endswith(".yaml")):
            path, new = folder / name, op.files[name].encode()
            old = path.read_bytes() if path.exists() else None
            if old is None or old.replace(b"\r\n", b"\n") != new:
                own.append(Change(path, old, new))
        differing = [change.path for change in own if change.old is not None and not force]
        reason = f"it exists and differs, so `{op.name}` was not written; --force overwrites it"
        migration.problems += [Problem(Span(str(path)), reason) for path in differing]
        if not differing:
            changes += own
            placed.append(op)
    removals = migration.rules.removals(placed) if remove and migration.rules else {}
    return changes + [Change(module.path, module.data, data) for module, data in removals.items()]


def apply_changes(changes: Sequence[Change]) -> None:
    for change in changes:
        change.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(change.path.resolve(), change.new)
