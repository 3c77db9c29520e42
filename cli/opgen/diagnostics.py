"""Findings as data. Printing them is the commands' job."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Span(NamedTuple):
    """A place in a file. Lines and columns count from 1."""

    file: str
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True, slots=True)
class Diagnostic:
    code: str
    span: Span
    message: str
    help: str
    op: str | None = None
    severity: Literal["error", "warning"] = "error"
    related: tuple[tuple[Span, str], ...] = ()  # the other place, where two things disagree
    detail: str = ""  # a block shown under the message, such as a diff

    def __str__(self) -> str:
        lines = [f"{self.span}: {self.severity}[{self.code}]: {self.message}"]
        lines += [f"  {span}: {note}" for span, note in self.related]
        lines += [f"    {line}" for line in self.detail.splitlines()]
        return "\n".join(map(_printable, [*lines, f"  help: {self.help}"]))


def _printable(line: str) -> str:
    """Messages quote their input, which must not steer a terminal or start a line of a CI log."""
    return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


class OpgenError(Exception):
    """The tool could not run. Commands print the message and exit with status 2."""


class SpecError(OpgenError):
    """The input has errors. Commands print them and exit with status 1."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__("\n".join(map(str, self.diagnostics)))


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` most resembles, whatever its letter case, if any is close."""
    from difflib import get_close_matches

    choices = {choice.lower(): choice for choice in known}
    close = get_close_matches(word[:200].lower(), choices, n=1)
    return choices[close[0]] if close else None


def suggest(word: str, known: Iterable[str], what: str = "names") -> str:
    """The help line for an unknown word: the nearest known one, or else the list."""
    choices = sorted(known)
    if close := nearest(word, choices):
        return f"did you mean `{close}`?"
    shown = ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")
    return f"known {what}: {shown or 'none'}"
