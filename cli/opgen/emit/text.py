"""Users' names and words as C++ and Python text, and the wrapping of long lines."""

import json
import re
import textwrap
from collections.abc import Iterable
from functools import cache
from typing import Any

# Keywords, common macros, and names that generated code uses itself.
_CPP_RESERVED = frozenset(
    """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class compl concept const consteval constexpr constinit const_cast continue co_await co_return co_yield
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires return short signed sizeof static static_assert
    static_cast struct switch template this thread_local throw true try typedef typeid typename typeof union
    unsigned using virtual void volatile wchar_t while xor xor_eq assert errno linux unix stdin stdout
    stderr int8_t int16_t int32_t int64_t uint8_t size_t float16 bfloat16 at call config dev_ctx nest T U
    math_errhandling i386
    """.split()  # noqa: SIM905
)
_NOT_A_VARIABLE = re.compile(r"[A-Z].|k[A-Z]")
# Controls, direction marks and surrogates. What `isprintable` takes differs between versions of Python.
_UNPRINTABLE = re.compile(r"[\0-\x1f\x7f-\xa0\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")
_TOKENS = re.compile(
    r'"(?:\\.|[^"\\])*"|[(\[{]|[)\]}]|, | (?:\|\||&&|\?|:|[=!<>]=|[-+*/=<>]|and|or|if|else) '
)
_BREAKS = ((", ",), (" = ",), (" ? ", " : ", " if ", " else "), (" || ", " or "), (" && ", " and "))
_BREAKS += ((" == ", " != ", " <= ", " >= "), (" + ", " - "), (" * ", " / "))  # type: ignore[assignment]


def cpp_name(name: str) -> str:
    """Sets apart what looks like a type, a function, a constant or a macro, or like the compiler's own."""
    if name.startswith("_"):
        return f"v{name}"
    return f"{name}_" if name in _CPP_RESERVED or _NOT_A_VARIABLE.match(name) else name


def cpp_string(text: str) -> str:
    """A literal in plain ASCII. Octal escapes cannot run on, and `?` is escaped against trigraphs."""
    plain = (chr(b) if 32 <= b < 127 else f"\\{b:03o}" for b in text.encode(errors="replace"))
    return '"' + "".join(f"\\{c}" if c in ('"', "\\") else c for c in plain).replace("??", "?\\?") + '"'


def python_string(text: str) -> str:
    return json.dumps(text) if text.isascii() else ascii(text)


def _printable(text: str) -> list[str]:
    lines = [_UNPRINTABLE.sub(" ", line).rstrip() for line in text.strip().splitlines()]
    # A line too long for a comment is filled together with the prose that follows it.
    for number in reversed(range(len(lines) - 1)):
        if len(lines[number]) > 76 and lines[number + 1][:1].isalnum():
            lines[number : number + 2] = [f"{lines[number]} {lines[number + 1]}"]
    return [part for line in lines for part in textwrap.wrap(line, 76, break_long_words=False) or [""]]


def cpp_comment(text: str) -> str:
    # A backslash at the end of a line, or its trigraph, would take the next line into the comment.
    return "\n".join(
        f"// {line}{' .' if line.endswith(('??/', chr(92))) else ''}".rstrip() for line in _printable(text)
    )


def docstring(text: str) -> str:
    lines = [line.replace("\\", "\\\\").replace('"', '\\"') for line in _printable(text)]
    return f'"""{lines[0]}"""' if len(lines) == 1 else '"""' + "\n".join(lines) + '\n"""'


class Names:
    """Hands out names that differ from each other and from those already taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._next: dict[str, int] = {}

    def fresh(self, hint: str) -> str:
        """A letter that is not ASCII becomes its code, which keeps the kind of name that the hint is."""
        if not hint.isidentifier() or hint.startswith("__"):
            hint = "value"
        hint = name = hint if hint.isascii() else "".join(c if c.isascii() else f"u{ord(c):x}" for c in hint)
        while name in self._taken:
            self._next[hint] = self._next.get(hint, 1) + 1
            name = f"{hint}{self._next[hint]}"
        self._taken.add(name)
        return name


def signature(head: str, parameters: list[str], tail: str) -> str:
    """One line if it fits, and else a parameter a line, as Paddle's style has it."""
    line = f"{head}({', '.join(parameters)}){tail}"
    if len(line) <= 80:
        return line
    indent = " " * (len(head) + 1)
    if len(indent) + max(map(len, parameters), default=0) + len(tail) >= 80:
        return f"{head}(\n    " + ",\n    ".join(parameters) + f"){tail}"
    return f"{head}(" + f",\n{indent}".join(parameters) + f"){tail}"


def wrap(line: str, width: int = 80, python: bool = False) -> list[str]:
    """Breaks a statement at its loosest joints. Python is broken within brackets alone."""
    if len(line) <= width or len(line) > 20_000 or line.lstrip().startswith(("//", "#")):
        return [line]
    indent = line[: len(line) - len(line.lstrip())]
    joints: list[re.Match[str]] = []
    groups: list[tuple[int, int]] = []
    opened: list[int] = []
    for token in _TOKENS.finditer(line, len(indent)):
        if token[0] in "([{":
            opened.append(token.end())
        elif token[0] in ")]}":
            if len(opened) == 1:
                groups.append((opened[0], token.start()))
            del opened[-1:]
        elif not opened and token[0][0] != '"':
            joints.append(token)
    deeper = indent + "    "
    start, end = max(groups, key=lambda group: group[1] - group[0], default=(0, 0))
    if python:
        if end - start < 8:
            return [line]
        inner = _split(line[start:end], deeper, width, python)
        return [*wrap(line[:start], width, True), *inner, indent + line[end:]]
    loose = [joint for joint in joints if joint[0] not in (", ", " = ", " < ", " > ")]
    equals = next((joint for joint in joints if joint[0] == " = "), None)
    if equals and (loose or start > width or end <= start or len(deeper + line[equals.end() :]) <= width):
        return [line[: equals.end() - 1], *_split(line[equals.end() :], deeper, width, python)]
    if end - start < 8:
        return _split_string(line, indent, width)
    aligned = _split(line[start:], " " * start, width, python)
    hanging = [line[:start], *_split(line[start:], deeper, width, python)]
    if len(aligned) <= len(hanging) and max(map(len, aligned)) <= width and not aligned[0].endswith("("):
        return [line[:start] + aligned[0][start:], *aligned[1:]]
    return hanging


def _split(text: str, indent: str, width: int, python: bool) -> list[str]:
    if len(indent + text) <= width:
        return [indent + text]
    depth, joints = 0, []
    for token in _TOKENS.finditer(text):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth == 0:
            joints.append(token)
        elif depth < 0:
            break
    for signs in _BREAKS:
        if cuts := [joint.end() for joint in joints if joint[0] in signs]:
            parts = [text[a:b].rstrip() for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]
            if signs == (", ",):
                return [row for part in parts for row in wrap(indent + part, width, python)]
            rows = [parts[0]]
            for part in parts[1:]:
                rows[-1:] = (
                    [f"{rows[-1]} {part}"] if len(indent + rows[-1] + part) < width else [rows[-1], part]
                )
            return [line for row in rows for line in _split_or_wrap(row, indent, width, python, signs)]
    return wrap(indent + text, width, python) if len(indent) < width else [indent + text]


def _split_or_wrap(row: str, indent: str, width: int, python: bool, signs: tuple[str, ...]) -> list[str]:
    body, _, sign = row.rpartition(" ")
    if f" {sign} " not in signs:
        return _split(row, indent, width, python)
    rows = _split(body, indent, width - len(sign) - 1, python)
    return [*rows[:-1], f"{rows[-1]} {sign}"]


def _split_string(line: str, indent: str, width: int) -> list[str]:
    literal = re.fullmatch(r' *"((?:\\.|[^"\\])*)"([,);]*)', line)
    if literal is None:
        return [line]
    rows = [""]
    for word in re.findall(r"[^ ]+ *| +", literal[1]):
        rows[-1:] = (
            [rows[-1] + word]
            if not rows[-1] or len(indent + rows[-1] + word) <= width - 5
            else [rows[-1], word]
        )
    return [
        f'{indent}"{row}"' + (literal[2] if number == len(rows) else "") for number, row in enumerate(rows, 1)
    ]


def wrap_all(text: str, width: int = 80, python: bool = False) -> str:
    return "\n".join(row for line in text.split("\n") for row in wrap(line, width, python))


def fill(line: str) -> str:
    """Breaks a list of names or types after as many commas as need be."""
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    glued = line.replace(", ", ",\0").replace(" ", "\1").replace("\0", " ")
    rows = textwrap.wrap(glued, 80, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return "\n".join(rows).replace("\1", " ")


@cache
def _environment() -> Any:
    from importlib.resources import files

    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(str(files("opgen_templates"))),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    environment.filters.update(
        comment=cpp_comment, docstring=docstring, quoted=cpp_string, wrapped=wrap_all, filled=fill
    )
    return environment


def template(template_name: str, /, **values: Any) -> str:
    return str(_environment().get_template(f"{template_name}.j2").render(values))
