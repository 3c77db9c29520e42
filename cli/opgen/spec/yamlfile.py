"""One YAML file as nodes, within limits, and the way back from a scalar's text to its place."""

import re
from bisect import bisect_right
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import yaml
from yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from opgen.diagnostics import Diagnostic, Span, SpecError
from opgen.spec.model import Text

MAX_FILE_BYTES = 8 << 20
MAX_DEPTH = 32
MAX_NODES = 300_000

_FLATTER = "split the file, or write it more flatly"
_BLANK = " \t\r\n\x85\u2028\u2029"
_LINE = re.compile("[^\r\n\x85\u2028\u2029]*(?:\r\n|[\r\n\x85\u2028\u2029]|$)")
_PROPERTIES = re.compile(r"(?:[&!]\S*\s+(?:#.*\s+)*)*")  # an anchor or a tag before a scalar
_PIECES = {
    "": re.compile(f"[^{_BLANK}]+"),
    "'": re.compile(f"''|[^'{_BLANK}]+"),
    '"': re.compile(rf'\\(?:x..|u....|U........|[^\r\n])|[^"\\{_BLANK}]+'),
}
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_new_span = partial(tuple.__new__, Span)  # skips the slow Python-level constructor


class _TooLarge(Exception):
    pass


class _Composer(yaml.CBaseLoader):
    """libyaml recurses on the C stack, so the hooks that it calls for each node keep count."""

    depth = 0
    nodes = 0
    parent: Node | None = None

    def descend_resolver(self, current_node: Node | None, current_index: object) -> None:
        self.depth += 1
        self.nodes += 1
        self.parent = current_node
        if self.depth > MAX_DEPTH:
            raise _TooLarge(f"values nest more than {MAX_DEPTH} deep")
        if self.nodes > MAX_NODES:
            raise _TooLarge(f"the file has more than {MAX_NODES:,} values")

    def ascend_resolver(self) -> None:
        self.depth -= 1

    def resolve(self, kind: object, value: object, implicit: object) -> str:
        return ""  # the key decides what a scalar means, so `y` and `n` stay names


class YamlFile:
    """Raises SpecError where the file is not YAML or passes a limit."""

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        self.path = path
        self.name = str(path)
        if data is None:
            with path.open("rb") as stream:
                data = stream.read(MAX_FILE_BYTES + 1)
        self.data = data
        self.root = self._compose()

    def _compose(self) -> Node | None:
        composer = _Composer(self.data)
        try:
            if len(self.data) > MAX_FILE_BYTES:
                raise _TooLarge(f"the file is larger than {MAX_FILE_BYTES >> 20} MiB")
            root: Node | None = composer.get_single_node()
            if root and b"&" in self.data:
                composer.parent = root
                _expanded_size(root, {}, 0)
            return root
        except _TooLarge as error:
            span = self.span(composer.parent) if composer.parent else Span(self.name)
            found = Diagnostic("yaml-limit", span, str(error), _FLATTER)
        except yaml.MarkedYAMLError as error:
            found = self._syntax_error(error)
        except yaml.reader.ReaderError as error:
            span = Span(self.name, self.data.count(b"\n", 0, error.position) + 1)
            message = f"the file is not valid text: {error.reason}"
            found = Diagnostic("yaml-syntax", span, message, "save it as UTF-8, without control characters")
        except UnicodeDecodeError:
            found = Diagnostic("yaml-syntax", Span(self.name), "a tag is not valid UTF-8", "remove the tag")
        raise SpecError([found])

    def _syntax_error(self, error: yaml.MarkedYAMLError) -> Diagnostic:
        mark = error.problem_mark
        span = Span(self.name, mark.line + 1, mark.column + 1) if mark else Span(self.name)
        message = ", ".join(filter(None, [error.context, error.problem]))
        if "nest" in message:  # newer versions of libyaml have a limit too
            return Diagnostic("yaml-limit", span, message, _FLATTER)
        near = ""
        with suppress(yaml.YAMLError):  # the bytes further on may not be text
            near = "".join(self.lines[max(span.line - 2, 0) : span.line])
        if "\xa0" in near:
            hint = "replace the no-break spaces here, often left by pasting, with plain ones"
        elif "```" in near:
            hint = "remove the Markdown fence"
        elif "tab" in message or "cannot start any token" in message:
            hint = "indent with spaces, not tabs, and quote a value that starts with a sign"
        elif "single document" in message:
            hint = "remove the `---`: a spec file is one list of entries"
        else:
            hint = "check the indentation, and quote a value that holds `: `, ` #` or brackets"
        return Diagnostic("yaml-syntax", span, message, hint)

    @cached_property
    def reader(self) -> yaml.reader.Reader:
        return yaml.reader.Reader(self.data)

    @cached_property
    def lines(self) -> list[str]:
        """The decoded lines with their ends, numbered as the nodes' marks are."""
        return _LINE.findall(self.reader.buffer[:-1].removeprefix("\ufeff"))

    def span(self, node: Node) -> Span:
        mark = node.start_mark
        return _new_span((self.name, mark.line + 1, mark.column + 1))

    def text(self, node: ScalarNode) -> Text:
        return Text(node.value, self.span(node), _Locator(self, node))


def _expanded_size(node: Node, sizes: dict[int, tuple[int, int, int]], depth: int) -> tuple[int, int, int]:
    """The values, characters and levels under a node once its aliases are written out."""
    if isinstance(node, ScalarNode):
        return 1, len(node.value), 1
    if id(node) not in sizes and depth <= MAX_DEPTH:
        children = node.value if isinstance(node, SequenceNode) else [n for pair in node.value for n in pair]
        below = [(1, 0, 0), *(_expanded_size(child, sizes, depth + 1) for child in children)]
        counts, lengths, levels = zip(*below, strict=True)
        sizes[id(node)] = sum(counts), sum(lengths), max(levels) + 1
    if depth > MAX_DEPTH or depth + sizes[id(node)][2] > MAX_DEPTH:
        raise _TooLarge(f"aliases nest more than {MAX_DEPTH} deep, or refer to themselves")
    if sizes[id(node)][0] > MAX_NODES or sizes[id(node)][1] > MAX_FILE_BYTES:
        raise _TooLarge(f"aliases expand to more than {MAX_NODES:,} values or {MAX_FILE_BYTES >> 20} MiB")
    return sizes[id(node)]


class _Locator:
    """Maps offsets in a scalar's value to the file. Folding changes only blanks, so the rest lines up."""

    __slots__ = ("file", "marks", "node")

    def __init__(self, file: YamlFile, node: ScalarNode) -> None:
        self.file = file
        self.node = node
        self.marks: list[tuple[int, int, int]] | None = None  # (offset, line, column) of each piece

    def __call__(self, offset: int) -> Span:
        start, end, value = self.node.start_mark, self.node.end_mark, self.node.value
        if start.line == end.line and end.column - start.column == len(value):
            return _new_span((self.file.name, start.line + 1, start.column + offset + 1))
        if self.marks is None:
            self.marks = self._line_up()
        if not self.marks:
            return self.file.span(self.node)
        index = max(bisect_right(self.marks, (offset + 1,)) - 1, 0)
        # Indentation belongs to the line that it starts.
        indented = (
            offset < len(value) and value[offset] != "\n" and "\n" in value[self.marks[index][0] : offset]
        )
        first, line, column = self.marks[min(index + indented, len(self.marks) - 1)]
        return Span(self.file.name, line + 1, max(column + offset - first, 0) + 1)

    def _line_up(self) -> list[tuple[int, int, int]]:
        node, value = self.node, self.node.value
        start, style = node.start_mark, node.style or ""
        lines = self.file.lines[start.line : node.end_mark.line + 1]
        source = "".join(lines)
        properties = _PROPERTIES.match(source, start.column)
        skip = properties.end() if properties else start.column
        if style in ("|", ">"):
            skip += len(_LINE.findall(source, skip)[0])
        elif style:
            skip += 1
        marks: list[tuple[int, int, int]] = []
        cursor = 0
        for number, line in enumerate(lines, start.line):
            for piece in _PIECES.get(style, _PIECES[""]).finditer(line, max(skip, 0)):
                text = _unescape(piece[0], style)
                if text in _BLANK:
                    continue
                cursor = value.find(text[0], cursor)
                if cursor < 0:  # a comment after the value
                    return marks
                marks.append((cursor, number, piece.start()))
                cursor += len(text)
                if len(text) != len(piece[0]):
                    marks.append((cursor, number, piece.end()))
            skip -= len(line)
        return marks


def _unescape(piece: str, style: str) -> str:
    if style == "'" and piece == "''":
        return "'"
    if style == '"' and piece[0] == "\\":
        return (
            chr(int(piece[2:], 16))
            if piece[2:]
            else yaml.scanner.Scanner.ESCAPE_REPLACEMENTS.get(piece[1], "")
        )
    return piece


def is_null(node: Node) -> bool:
    return node.value in ("", "~", "null") and isinstance(node, ScalarNode) and not node.style


def merged_items(node: MappingNode) -> list[tuple[Node, Node]]:
    """A mapping's own pairs, then those that `<<` brings in under other keys."""
    items = [pair for pair in node.value if pair[0].value != "<<"]
    if len(items) == len(node.value):
        return items
    seen = {key.value for key, _ in items if isinstance(key, ScalarNode)}
    for merge, bases in (pair for pair in node.value if pair[0].value == "<<"):
        for base in bases.value if isinstance(bases, SequenceNode) else [bases]:
            for key, value in merged_items(base) if isinstance(base, MappingNode) else [(merge, base)]:
                if isinstance(key, ScalarNode) and key.value not in seen:
                    seen.add(key.value)
                    items.append((key, value))
    return items


def plain_data(node: Node) -> Any:
    """Lists, dictionaries and strings; bare `true`, `false` and `null` are the only other values."""
    if isinstance(node, ScalarNode):
        return node.value if node.style else _WORDS.get(node.value, node.value)
    if isinstance(node, MappingNode):
        return {k.value: plain_data(v) for k, v in merged_items(node) if isinstance(k, ScalarNode)}
    return [plain_data(item) for item in node.value]
