"""From what the rules found to what is shown: selection, merging, suppression and the baseline."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from opgen.check.catalogue import RULES
from opgen.diagnostics import Diagnostic, OpgenError, Span, SpecError
from opgen.spec.yamlfile import MAX_FILE_BYTES, YamlFile

_SUPPRESSION = re.compile(r"(?:#|//|/\*)\s*opgen:\s*ignore\[([\w\s,-]+)\]")
_FIELDS = ("code", "file", "op", "message")

Fingerprint = tuple[str, ...]


def selected(findings: Iterable[Diagnostic], codes: set[str]) -> list[Diagnostic]:
    """In the order of files and lines. One mistake that several entries meet is reported once."""
    merged: dict[tuple[Span, str, str], Diagnostic] = {}
    for found in findings:
        if found.code in RULES and found.code not in codes:
            continue
        first = merged.get(key := (found.span, found.code, found.message))
        if first:
            found = replace(first, related=tuple(dict.fromkeys(first.related + found.related)))
        elif found.code in RULES and RULES[found.code].level != "error":
            found = replace(found, severity="warning")
        merged[key] = found
    return [merged[key] for key in sorted(merged)]


def _suppressions(file: str) -> dict[int, set[str]]:
    """By line. A comment on a line of its own covers the next line."""
    path = Path(file)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            return {}
        if b"opgen:" not in path.read_bytes().replace(b"\0", b""):  # in UTF-16 too
            return {}
        if path.suffix.lower() in (".yaml", ".yml"):
            lines = YamlFile(path).lines
        else:
            lines = path.read_text(encoding="utf-8", errors="replace").split("\n")
    except (OSError, SpecError):
        return {}
    found: dict[int, set[str]] = {}
    for number, line in enumerate(lines, 1):
        if "opgen:" in line and (match := _SUPPRESSION.search(line)):
            alone = not line[: match.start()].strip()
            found.setdefault(number + alone, set()).update(re.findall(r"[\w-]+", match[1]))
    return found


def unsuppressed(findings: Iterable[Diagnostic]) -> list[Diagnostic]:
    lines_of = cache(_suppressions)
    return [
        found for found in findings if found.code not in lines_of(found.span.file).get(found.span.line, ())
    ]


def fingerprint(found: Diagnostic, root: Path) -> Fingerprint:
    """What stays the same when lines move, or the checkout does."""
    file = Path(os.path.relpath(found.span.file, root)).as_posix()
    return found.code, file, found.op or "", found.message


def baseline_bytes(findings: Sequence[Diagnostic], root: Path) -> bytes:
    """JSON with one finding a line, sorted, so that it merges well."""
    rows = sorted(fingerprint(found, root) for found in findings)
    lines = ",\n".join(json.dumps(dict(zip(_FIELDS, row, strict=True))) for row in rows)
    return f"[\n{lines}\n]\n".encode()


def read_baseline(path: Path) -> Counter[Fingerprint]:
    try:
        rows = json.loads(path.read_bytes())
        if isinstance(rows, list):
            return Counter(tuple(row[field] for field in _FIELDS) for row in rows)
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise OpgenError(f"{path} is not a baseline that `opgen check --update-baseline` wrote")


def beyond_baseline(
    findings: Iterable[Diagnostic], baseline: Counter[Fingerprint], root: Path
) -> tuple[list[Diagnostic], int]:
    """The new findings, and how many of the baseline's were not met. Each row excuses one finding."""
    left = baseline.copy()
    fresh = []
    for found in findings:
        key = fingerprint(found, root)
        if left[key] > 0:
            left[key] -= 1
        else:
            fresh.append(found)
    return fresh, left.total()
