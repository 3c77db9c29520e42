"""What the rules share."""

from collections.abc import Iterable

from opgen.diagnostics import Diagnostic, Span


def finding(
    code: str, span: Span, message: str, remedy: str, op: str | None, *related: tuple[Span, str]
) -> Diagnostic:
    """Its severity comes from the catalogue later. Messages hold no line numbers, so baselines last."""
    return Diagnostic(code, span, message, remedy, op, related=related)


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"
