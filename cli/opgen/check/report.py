"""The outcome of a check."""

from dataclasses import dataclass, field

from opgen.diagnostics import Diagnostic, Span


@dataclass
class Report:
    findings: list[Diagnostic] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # how much was checked
    unchecked: list[tuple[Span, str]] = field(default_factory=list)  # each place passed over, and why
