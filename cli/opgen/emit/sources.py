"""Hand-written C++ beside a spec, made ready to paste into a generated file."""

import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from opgen.diagnostics import Diagnostic, SpecError
from opgen.emit.text import cpp_string
from opgen.spec.model import Op, Source

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.MULTILINE)
_LEADING = re.compile(r"(?:[ \t]*(?://[^\n]*|#[ \t]*include[^\n]*|#pragma once)?\n)*")


class Pasted(NamedTuple):
    includes: tuple[str, ...]  # the lines that it starts with
    text: str  # the rest
    origin: str  # a #line directive for the rest
    headers: dict[str, str]  # those beside the spec that it includes, by their generated paths


def _read(path: Path, source: Source, op: Op) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        reason = "it is not UTF-8" if isinstance(error, UnicodeError) else error.strerror
        help = "save it as UTF-8, beside the spec"
        raise SpecError(
            [
                Diagnostic(
                    "compute-unsupported", source.span, f"cannot read {path.name}: {reason}", help, op.name
                )
            ]
        ) from None


def local_files(source: Source, op: Op) -> dict[Path, str]:
    """A source and the headers that it includes from the spec's folder, with those includes made absolute."""
    home = Path(op.span.file).resolve().parent
    found: dict[Path, str] = {}
    pending = [source.path]
    while pending:
        path = pending.pop()

        def moved(include: re.Match[str], path: Path = path) -> str:
            header = (path.parent / include[1]).resolve()
            if "\0" in include[1] or not header.is_relative_to(home) or not header.is_file():
                return include[0]
            pending.append(header)
            return f'#include "\0/{header.relative_to(home).as_posix()}"'

        if path not in found:
            found[path] = _INCLUDE.sub(moved, _read(path, source, op).replace("\0", ""))
    return found


def paste(source: Source, op: Op, folder: str) -> Pasted:
    home = Path(op.span.file).resolve().parent
    place = posixpath.join(folder, "kernels", "impl")
    texts = {path: text.replace("\0", place) for path, text in local_files(source, op).items()}
    text = texts.pop(source.path)
    lead = _LEADING.match(text)
    assert lead is not None
    # A comment that follows the last include belongs to the code.
    end = max((line.end() for line in re.finditer(r"^[ \t]*#.*\n\n*", lead[0], re.MULTILINE)), default=0)
    lines = text[:end].splitlines()
    kept = "".join(f"{line}\n" for line in lines if line.lstrip().startswith("//"))
    includes = tuple(line.strip() for line in lines if "include" in line and line.lstrip().startswith("#"))
    origin = f"#line {len(lines) + 1 - kept.count(chr(10))} {cpp_string(source.name)}"
    headers = {f"{place}/{path.relative_to(home).as_posix()}": header for path, header in texts.items()}
    return Pasted(includes, kept + text[end:].rstrip(), origin, headers)
