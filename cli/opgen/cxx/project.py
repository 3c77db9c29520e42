"""A tree of C++ files: includes, macros across files, and looking names up."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, repeat
from pathlib import Path

from opgen.cxx.declarations import Declaration, split_declarations
from opgen.cxx.edits import name_at, texts
from opgen.cxx.macros import Macro, Preprocessor, directive_name
from opgen.cxx.tokens import CLOSERS, OPENERS, CxxError, SourceText, Token, tokenize

MAX_INCLUDE_DEPTH = 64
MAX_BRACKET_DEPTH = 200
HEADER_SUFFIXES = (".h", ".hpp", ".cuh")
SOURCE_SUFFIXES = (".cc", ".cpp", ".cxx", ".cu")
SUFFIXES = HEADER_SUFFIXES + SOURCE_SUFFIXES

_DEPTH_CHANGE = dict.fromkeys(OPENERS, 1) | dict.fromkeys(CLOSERS, -1)
_INCLUDE = re.compile(r'#\s*include\s*("[^"\n]+"|<[^>\n]+>)')


@dataclass(eq=False)
class Unit:
    """One file, preprocessed for one configuration."""

    path: Path
    declarations: list[Declaration] = field(default_factory=list)
    includes: list["Unit"] = field(default_factory=list)
    late_includes: list["Unit"] = field(default_factory=list)  # those after its own declarations
    outside_includes: list[str] = field(default_factory=list)  # with their quotes or angle brackets
    macros: dict[str, Macro] = field(default_factory=dict)
    notice: str = ""  # the comment that opens the file
    error: CxxError | None = None

    @cached_property
    def by_name(self) -> dict[str, list[Declaration]]:
        index = defaultdict(list)
        for declaration in self.declarations:
            if declaration.kind not in ("macro call", "other"):
                index[declaration.key[-1]].append(declaration)
            for enumerator in declaration.enumerators:
                index[enumerator[0].text].append(declaration)
        return dict(index)


class Project:
    """Reads files as one configuration would compile them.

    `locate` maps an include and the file that has it to the file meant, or to None for one left outside.
    `expands` picks the macros to expand.
    """

    def __init__(
        self,
        macros: Mapping[str, Macro],
        locate: Callable[[str, Path], Path | None],
        source_suffixes: Sequence[str],
        expands: Callable[[Macro], bool],
    ) -> None:
        self._macros = macros
        self._locate = locate
        self._source_suffixes = source_suffixes
        self._expands = expands
        self._units: dict[Path, Unit] = {}
        self._by_source: dict[SourceText, Unit] = {}
        self._scopes: dict[Unit, Scope] = {}
        self._depth = 0
        self.sources: list[Unit] = []  # the files that are linked together

    def unit(self, path: Path) -> Unit:
        path = Path(os.path.abspath(path))
        if path not in self._units:
            unit = self._units[path] = Unit(path)
            try:
                self._read(unit)
            except CxxError as error:
                unit.error = error
        return self._units[path]

    def unit_of(self, declaration: Declaration) -> Unit:
        return self._by_source[declaration.tokens[0].source]

    def _read(self, unit: Unit) -> None:
        source = SourceText.read(unit.path)
        self._by_source[source] = unit

        included: list[tuple[int, Unit]] = []

        def include(directive: Token) -> None:
            match = _INCLUDE.match(directive.text)
            path = self._locate(match[1][1:-1], unit.path) if match else None
            if path is None:
                unit.outside_includes += [match[1]] if match else []
                return
            if self._depth >= MAX_INCLUDE_DEPTH:
                raise CxxError(directive.span, f"includes nest deeper than {MAX_INCLUDE_DEPTH}")
            self._depth += 1
            try:
                included.append((directive.offset, self.unit(path)))
            finally:
                self._depth -= 1
            preprocessor.macros.update(included[-1][1].macros)

        preprocessor = Preprocessor(self._macros, expands=self._expands, include=include)
        tokens = tokenize(source)
        unit.notice = tokens[0].space.strip() if tokens else ""
        kept = [t for t in preprocessor.run(tokens) if t[0][0] != "#" or directive_name(t) == "pragma"]
        unit.macros = preprocessor.macros
        _limit_nesting(kept)
        unit.declarations = split_declarations(kept)
        last = unit.declarations[-1].at.offset if unit.declarations else len(source.text)
        unit.includes = [other for offset, other in included if offset <= last]
        unit.late_includes = [other for offset, other in included if offset > last]

    def scope(self, unit: Unit) -> "Scope":
        if unit not in self._scopes:
            self._scopes[unit] = Scope(self, unit)
        return self._scopes[unit]

    def companions(self, header: Unit) -> list[Unit]:
        """The source files beside a header that may define what it declares."""
        if header.path.suffix not in HEADER_SUFFIXES:
            return []
        paths = (header.path.with_name(header.path.stem + suffix) for suffix in self._source_suffixes)
        return [self.unit(path) for path in paths if path.is_file()]


def _limit_nesting(tokens: list[Token]) -> None:
    depths = list(accumulate(map(_DEPTH_CHANGE.get, texts(tokens), repeat(0))))
    if MAX_BRACKET_DEPTH + 1 in depths:
        at = tokens[depths.index(MAX_BRACKET_DEPTH + 1)]
        raise CxxError(at.span, f"brackets nest deeper than {MAX_BRACKET_DEPTH}")


class Scope:
    """What one file sees: its own declarations and those of its includes."""

    def __init__(self, project: Project, unit: Unit) -> None:
        self.project = project
        self.unit = unit
        self.units = list(in_include_order([unit]))
        self._named: dict[str, list[Declaration]] = {}

    def named(self, name: str) -> list[Declaration]:
        if name not in self._named:
            self._named[name] = [found for unit in self.units for found in unit.by_name.get(name, ())]
        return self._named[name]

    def qualifier(self, parts: tuple[str, ...]) -> tuple[str, ...]:
        """Replaces a leading namespace alias, such as `ops`."""
        for declaration in self.named(parts[0]) if parts else ():
            if declaration.kind == "namespace alias":
                target = name_at(declaration.value)
                return (*target.qualifier, target.name, *parts[1:])
        return parts

    def lookup(self, name: str, qualifier: tuple[str, ...], namespace: tuple[str, ...]) -> list[Declaration]:
        """The declarations that `qualifier::name` means in a namespace, the innermost ones only."""
        found = [d for d in self.named(name) if d.kind != "namespace alias"]
        qualifier = self.qualifier(qualifier)
        for depth in range(len(namespace), -1, -1):
            if matches := [d for d in found if d.namespace == namespace[:depth] + qualifier]:
                return matches
        # Such a name was found through `using namespace` or through the types of its arguments.
        return [d for d in found if d.namespace[len(d.namespace) - len(qualifier) :] == qualifier]

    def with_definitions(self, declarations: Sequence[Declaration]) -> list[Declaration]:
        """Adds the definitions and specializations that stand in the source files beside their headers."""
        found = dict.fromkeys(declarations)
        for declaration in declarations:
            for unit in self.project.companions(self.project.unit_of(declaration)):
                namesakes = self.project.scope(unit).named(declaration.key[-1])
                found.update(dict.fromkeys(d for d in namesakes if d.key == declaration.key))
        return list(found)


def in_include_order(units: Iterable[Unit]) -> Iterator[Unit]:
    """The units and all that they include, each after its includes."""
    seen: set[Unit] = set()

    def visit(unit: Unit) -> Iterator[Unit]:
        if unit not in seen:
            seen.add(unit)
            for included in unit.includes:
                yield from visit(included)
            yield unit
            for included in unit.late_includes:
                yield from visit(included)

    for unit in units:
        yield from visit(unit)
