"""C++ text as tokens that keep their positions, their spacing and their comments."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from itertools import accumulate, repeat
from operator import add, itemgetter
from pathlib import Path
from typing import NamedTuple

from opgen.diagnostics import OpgenError, Span

MAX_FILE_BYTES = 4 << 20


class CxxError(OpgenError):
    """C++ that cannot be read."""

    def __init__(self, span: Span, reason: str) -> None:
        super().__init__(f"{span.file}:{span.line}: {reason}")
        self.span = span
        self.reason = reason


class SourceText:
    """The text of one file, which turns offsets into lines and columns."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text

    @classmethod
    def read(cls, path: Path, name: str | None = None) -> "SourceText":
        name = name or str(path)
        if path.stat().st_size > MAX_FILE_BYTES:
            raise CxxError(Span(name), f"the file is larger than {MAX_FILE_BYTES >> 20} MiB")
        return cls(name, path.read_text(encoding="utf-8-sig", errors="replace"))

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def span(self, offset: int) -> Span:
        line = bisect_right(self._line_starts, offset)
        return Span(self.name, line, offset - self._line_starts[line - 1] + 1)


class Token(NamedTuple):
    """A word, literal or operator, or a whole `#` directive. `>>` is two tokens, as it closes templates."""

    text: str
    space: str  # the white space and comments before it
    offset: int
    source: SourceText

    @property
    def span(self) -> Span:
        return self.source.span(self.offset)

    @property
    def is_name(self) -> bool:
        return self.text.isidentifier()

    @property
    def is_directive(self) -> bool:
        return self.text[0] == "#"

    @property
    def is_string(self) -> bool:
        return len(self.text) > 1 and self.text[-1] == '"' and not self.is_directive


# Every alternative that starts also matches, even unterminated, so that scanning stays linear.
COMMENT = r"//(?:\\\n|[^\n])*|/\*(?:.*?\*/|.*)"
_QUOTED = r""""(?:[^"\\\n]+|\\.)*"?|'(?:[^'\\\n]+|\\.)*'?"""
_SPACE = rf"((?:\s+|\\\n|{COMMENT})*)"
_WORDS = (
    r"""(?:u8|[uUL])?R"([^\s()\\]{0,16})\((?:.*?\)\3"|.*)"""
    rf"|(?:u8|[uUL])?(?:{_QUOTED})"
    r"|[^\W\d]\w*|\.?\d(?:[eEpP][+-]|'\w|[\w.])*"
    r"|::|->|\+\+|--|<<<|<<=?|&&|\|\||\.\.\.|\#\#|[-+*/%&|^<>=!]=|.|\Z"
)
_DIRECTIVE = rf"\#(?:[^\n\\/\"']+|\\\n|{COMMENT}|{_QUOTED}|[^\n])*"
_IN_FILE = re.compile(rf"{_SPACE}({_DIRECTIVE}|{_WORDS})", re.DOTALL)
_IN_DIRECTIVE = re.compile(rf"{_SPACE}({_WORDS})", re.DOTALL)
_new_token = partial(tuple.__new__, Token)  # skips the slow Python-level constructor


def _scan(pattern: re.Pattern[str], source: SourceText, start: int, end: int) -> list[Token]:
    found = pattern.findall(source.text, start, end)
    while found and not found[-1][1]:
        found.pop()
    spaces, texts = list(map(itemgetter(0), found)), list(map(itemgetter(1), found))
    gaps = list(map(len, spaces))
    offsets = map(add, accumulate(map(add, gaps, map(len, texts)), initial=start), gaps)
    return list(map(_new_token, zip(texts, spaces, offsets, repeat(source), strict=False)))


def tokenize(source: SourceText, start: int = 0, end: int | None = None) -> list[Token]:
    """The tokens of a file, or of the part between two offsets. Never fails."""
    return _scan(_IN_FILE, source, start, len(source.text) if end is None else end)


def tokenize_text(text: str) -> list[Token]:
    return tokenize(SourceText("<text>", text))


def directive_tokens(directive: Token) -> list[Token]:
    """The tokens after the `#` of a directive."""
    return _scan(
        _IN_DIRECTIVE, directive.source, directive.offset + 1, directive.offset + len(directive.text)
    )


def render(tokens: Iterable[Token]) -> str:
    """The text as it was written, with comments."""
    return "".join([token.space + token.text for token in tokens])


def spell(tokens: Iterable[Token]) -> str:
    """The text on one line, with a space only between two words: `const std::vector<int>&x`."""
    parts: list[str] = []
    for token in tokens:
        if parts and _is_word(parts[-1][-1]) and _is_word(token.text[0]):
            parts.append(" ")
        parts.append(token.text)
    return "".join(parts)


def _is_word(character: str) -> bool:
    return character.isalnum() or character == "_"


OPENERS = frozenset("([{")
CLOSERS = frozenset(")]}")


def closing(tokens: Sequence[Token], opening: int) -> int:
    """The index of the bracket that closes the `(`, `[` or `{` at `opening`."""
    left = tokens[opening].text
    right = {"(": ")", "[": "]", "{": "}"}[left]
    depth = 0
    for index in range(opening, len(tokens)):
        text = tokens[index].text
        if text == left:
            depth += 1
        elif text == right:
            depth -= 1
            if not depth:
                return index
    raise CxxError(tokens[opening].span, f"this `{left}` is never closed")


def closing_angle(tokens: Sequence[Token], opening: int, *, in_type: bool = False) -> int | None:
    """The index of the `>` that closes the `<` at `opening`, or None where it reads as less-than.

    `in_type` says that no comparison can stand here, so that the brackets may hold any expression.
    """
    angles = brackets = 0
    for index in range(opening, min(len(tokens), opening + 1000)):
        text = tokens[index].text
        if text in OPENERS:
            brackets += 1
        elif text in CLOSERS:
            brackets -= 1
        if brackets < 0 or text == ";" or (not brackets and not in_type and text in ("?", "||", "&&")):
            break
        if not brackets:
            angles += (text == "<") - (text == ">")
            if not angles:
                return index
    return None


def split_arguments(tokens: Sequence[Token], *, templates: bool = True) -> list[list[Token]]:
    """Splits at the commas outside brackets. With `templates`, `Name<...>` counts as a bracket too."""
    arguments: list[list[Token]] = []
    start = index = depth = 0
    while index < len(tokens):
        text = tokens[index].text
        if text in OPENERS:
            depth += 1
        elif text in CLOSERS:
            depth -= 1
        elif not depth and text == ",":
            arguments.append(list(tokens[start:index]))
            start = index + 1
        elif not depth and text == "<" and templates and index and tokens[index - 1].is_name:
            index = closing_angle(tokens, index) or index
        index += 1
    return [*arguments, list(tokens[start:])] if tokens else []


_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "\n": ""}


def string_value(token: Token) -> str:
    """What a string literal stands for."""
    prefix, _, body = token.text[:-1].partition('"')
    if prefix.endswith("R"):
        delimiter, _, body = body.partition("(")
        return body[: -len(delimiter) - 1]
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), body, flags=re.DOTALL)


def string_literal(value: str) -> str:
    """A C++ literal that stands for `value`."""
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return '"' + re.sub(r"[\x00-\x1f]", lambda match: f"\\{ord(match[0]):03o}", escaped) + '"'
