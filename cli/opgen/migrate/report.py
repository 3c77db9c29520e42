"""What a migration made of each op."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from opgen.diagnostics import Span

Status = Literal["converted", "partial", "refused"]
STATUSES: tuple[Status, ...] = get_args(Status)


def _shown(file: str) -> str:
    path = Path(file)
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


class Problem(NamedTuple):
    """Something that was not converted."""

    span: Span
    reason: str

    def __str__(self) -> str:
        return f"{self.span.file}:{self.span.line}: {self.reason}"

    @property
    def shown(self) -> str:
        return f"{_shown(self.span.file)}:{self.span.line}: {self.reason}"

    def as_json(self) -> dict[str, Any]:
        return {"file": _shown(self.span.file), "line": self.span.line, "reason": self.reason}


@dataclass
class Migrated:
    name: str
    legacy_name: str
    span: Span
    files: dict[str, str] = field(default_factory=dict)  # text by path within the output folder
    done: list[str] = field(default_factory=list)  # parts such as `cpu kernel` or `backward InferMeta`
    problems: dict[str, list[Problem]] = field(default_factory=dict)  # by part
    notes: list[str] = field(default_factory=list)  # what phi has no use for, and was left out

    @property
    def status(self) -> Status:
        if not self.problems:
            return "converted"
        return "partial" if self.done else "refused"

    def record(self, part: str, problems: list[Problem]) -> None:
        if problems:
            self.problems[part] = list(dict.fromkeys(self.problems.get(part, []) + problems))
        else:
            self.done.append(part)

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "legacy_name": self.legacy_name,
            "status": self.status,
            "file": _shown(self.span.file),
            "line": self.span.line,
            "files": sorted(self.files),
            "converted": self.done,
            "problems": [
                {"part": part, **problem.as_json()}
                for part, found in self.problems.items()
                for problem in found
            ],
            "notes": self.notes,
        }
