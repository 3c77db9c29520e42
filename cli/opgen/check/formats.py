"""Findings for people, for programs, for GitHub's annotations and for code scanning."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from opgen.check.catalogue import RULES
from opgen.diagnostics import Diagnostic, Span


def as_text(findings: Sequence[Diagnostic]) -> str:
    return "".join(f"{found}\n" for found in findings)


def as_json(findings: Sequence[Diagnostic]) -> str:
    rows = [
        {
            "code": found.code,
            "severity": found.severity,
            **found.span._asdict(),
            "op": found.op,
            "message": found.message,
            "help": found.help,
            "related": [{**span._asdict(), "message": note} for span, note in found.related],
            **({"detail": found.detail} if found.detail else {}),
        }
        for found in findings
    ]
    return json.dumps(rows, indent=2) + "\n"


def _from_here(file: str) -> Path:
    """Relative to the working folder where it lies within, as both CI formats want."""
    path = Path(os.path.abspath(file))
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _escaped(text: str, signs: str = "%\r\n") -> str:
    return text.translate({ord(sign): f"%{ord(sign):02X}" for sign in signs})


def as_github(findings: Sequence[Diagnostic]) -> str:
    lines = []
    for found in findings:
        file = _escaped(_from_here(found.span.file).as_posix(), "%\r\n:,")
        place = f"file={file},line={found.span.line},col={found.span.column},title=opgen {found.code}"
        notes = [found.message, *(f"{span}: {note}" for span, note in found.related), f"help: {found.help}"]
        lines.append(f"::{found.severity} {place}::{_escaped(chr(10).join(notes))}\n")
    return "".join(lines)


def _location(span: Span) -> dict[str, Any]:
    from urllib.parse import quote

    path = _from_here(span.file)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    region = {"startLine": span.line, "startColumn": span.column}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def as_sarif(findings: Sequence[Diagnostic]) -> str:
    from importlib.metadata import version

    rules = [
        {"id": code, "shortDescription": {"text": rule.summary}, "fullDescription": {"text": rule.why}}
        for code, rule in RULES.items()
    ]
    results = [
        {
            "ruleId": found.code,
            "level": found.severity,
            "message": {"text": f"{found.message}\nhelp: {found.help}"},
            "locations": [_location(found.span)],
            "relatedLocations": [
                {"id": index, **_location(span), "message": {"text": note}}
                for index, (span, note) in enumerate(found.related, 1)
            ],
        }
        for found in findings
    ]
    run = {
        "tool": {"driver": {"name": "opgen", "version": version("opgen"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


FORMATS: dict[str, Callable[[Sequence[Diagnostic]], str]] = {
    "text": as_text,
    "json": as_json,
    "github": as_github,
    "sarif": as_sarif,
}
