"""Finding and replacing pieces of C++ in a list of tokens."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from opgen.cxx.tokens import (
    CLOSERS,
    COMMENT,
    OPENERS,
    CxxError,
    Token,
    closing,
    closing_angle,
    split_arguments,
    tokenize_text,
)

Tokens = list[Token]

KEYWORDS = frozenset(
    """alignas alignof and asm auto bool break case catch char class const const_cast constexpr continue
    decltype default delete do double dynamic_cast else enum explicit extern false final float for friend goto
    if inline int long mutable namespace new noexcept not nullptr operator or override private protected
    public register reinterpret_cast return short signed sizeof static static_assert static_cast struct switch
    template this throw true try typedef typeid typename union unsigned using virtual void volatile while
    xor""".split()  # noqa: SIM905
)
CASTS = frozenset({"static_cast", "const_cast", "reinterpret_cast", "dynamic_cast"})
ASSIGNMENTS = frozenset({"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", "++", "--"})
_COMMENT = re.compile(COMMENT, re.DOTALL)


@lru_cache(maxsize=4096)
def _pattern(text: str) -> tuple[Token, ...]:
    return tuple(tokenize_text(text))


def code(text: str, at: Token, *parts: Sequence[Token]) -> Tokens:
    """New tokens placed at `at`. `_0`, `_1` and so on in the text stand for the parts."""
    result: Tokens = []
    for word in _pattern(text):
        if word.text[0] == "_" and word.text[1:].isdigit():
            result += spaced(parts[int(word.text[1:])], word.space)
        else:
            result.append(Token(word.text, word.space, at.offset, at.source))
    return result


def spaced(tokens: Sequence[Token], space: str) -> Tokens:
    """The tokens with other spacing in front."""
    return [tokens[0]._replace(space=space), *tokens[1:]] if tokens else []


def joined(parts: Iterable[Sequence[Token]]) -> Tokens:
    """The parts with commas between them."""
    result: Tokens = []
    for part in parts:
        if result and part:
            result.append(part[0]._replace(text=",", space=""))
        result += spaced(part, (part[0].space or " ") if result else "") if part else []
    return result


def has_comment(space: str) -> bool:
    return "/" in space


def comments(space: str) -> list[str]:
    return _COMMENT.findall(space)


def replace(tokens: Tokens, start: int, end: int, new: Sequence[Token]) -> None:
    """Replaces `tokens[start:end]`, and keeps the comments in front of it."""
    space = tokens[start].space
    if new:
        tokens[start:end] = spaced(new, space)
        return
    del tokens[start:end]
    if start < len(tokens) and (has_comment(space) or not tokens[start].space):
        after = tokens[start].space
        tokens[start] = tokens[start]._replace(
            space=space.rstrip() + after if "\n" in after else space + after
        )


def text_at(tokens: Sequence[Token], index: int) -> str:
    return tokens[index].text if 0 <= index < len(tokens) else ""


def texts(tokens: Iterable[Token]) -> list[str]:
    return [token[0] for token in tokens]


def follows(tokens: Sequence[Token], index: int, *words: str) -> bool:
    return index >= 0 and texts(tokens[index : index + len(words)]) == list(words)


def find(tokens: Tokens, wanted: Callable[[str], object]) -> Iterator[int]:
    """The places of the wanted words from last to first, so that the caller may edit as it goes."""
    for index in reversed([index for index, token in enumerate(tokens) if wanted(token[0])]):
        if index < len(tokens) and wanted(tokens[index][0]):
            yield index


def is_free(tokens: Sequence[Token], index: int) -> bool:
    """Whether a name stands alone, neither a member nor qualified."""
    before = text_at(tokens, index - 1)
    if before == "->" and text_at(tokens, index - 2) == ")" and text_at(tokens, index + 1) in ("{", "::"):
        return True  # a trailing return type
    return (text_at(tokens, index - 2) if before == "template" else before) not in (".", "->", "::")


def substitute(tokens: Sequence[Token], values: dict[str, Tokens]) -> Tokens:
    """Replaces free names all at once."""
    result: Tokens = []
    for index, token in enumerate(tokens):
        if token.text in values and is_free(tokens, index):
            placed = [word._replace(offset=token.offset, source=token.source) for word in values[token.text]]
            result += spaced(placed, token.space)
        else:
            result.append(token)
    return result


def opening(tokens: Sequence[Token], closer: int) -> int:
    """The index of the bracket that the `)`, `]`, `}` or `>` at `closer` closes."""
    right = tokens[closer].text
    left = {")": "(", "]": "[", "}": "{", ">": "<"}[right]
    depth = 0
    for index in range(closer, -1, -1):
        depth += (tokens[index].text == right) - (tokens[index].text == left)
        if not depth:
            return index
    raise CxxError(tokens[closer].span, f"this `{right}` closes nothing")


def enclosing(tokens: Sequence[Token], index: int) -> int:
    """The index of the innermost bracket open at `index`, or -1."""
    depth = 0
    for place in range(index - 1, -1, -1):
        depth += (tokens[place].text in CLOSERS) - (tokens[place].text in OPENERS)
        if depth < 0:
            return place
    return -1


def template_name(tokens: Sequence[Token], last: int) -> int:
    """The index of `Name` in the `Name<...>` or plain `Name` that ends at `last`."""
    if text_at(tokens, last) != ">":
        return last
    depth = 0
    for index in range(last, max(last - 400, 0), -1):
        if tokens[index].text == ";":
            break
        depth += (tokens[index].text == ">") - (tokens[index].text == "<")
        if not depth:
            return index - 1 if closing_angle(tokens, index) == last else last
    return last


def _names_a_value(token: Token) -> bool:
    return token.is_name and (token.text not in KEYWORDS or token.text in CASTS or token.text == "this")


def ends_a_value(tokens: Sequence[Token], index: int) -> bool:
    """Whether an operator after this token is binary, and a bracket after it is a call."""
    if index < 0:
        return False
    token = tokens[index]
    if token.text == ")":
        return text_at(tokens, opening(tokens, index) - 1) not in ("if", "while", "for")
    literal = token.text[0].isdigit() or token.is_string
    return literal or token.text == "]" or _names_a_value(tokens[template_name(tokens, index)])


def operand_start(tokens: Sequence[Token], last: int) -> int:
    """Where the postfix expression that ends at `last` starts, such as `a::b.c(d)[e]`."""
    index = last
    while True:
        if tokens[index].text in (")", "]"):
            index = opening(tokens, index)
            if not ends_a_value(tokens, index - 1):
                return index
            index -= 1
            continue
        index = template_name(tokens, index)
        link = index - 1 - (text_at(tokens, index - 1) == "template")
        if text_at(tokens, link) not in (".", "->", "::"):
            return index
        if not ends_a_value(tokens, link - 1):
            return link
        index = link - 1


class Call(NamedTuple):
    """`receiver.name<types>(arguments)`. `start` is where the receiver or the qualified name starts."""

    name: Token
    start: int
    end: int
    receiver: Tokens
    link: str  # `.`, `->`, `::` or nothing
    types: list[Tokens]
    arguments: list[Tokens]


def call_at(tokens: Sequence[Token], index: int) -> Call | None:
    """The call of the name at `index`, if it is called."""
    bracket = index + 1
    if text_at(tokens, bracket) == "<":
        bracket = (closing_angle(tokens, bracket) or bracket) + 1
    if text_at(tokens, bracket) != "(":
        return None
    end = closing(tokens, bracket)
    start = operand_start(tokens, index)
    link = index - 1 - (text_at(tokens, index - 1) == "template")
    return Call(
        tokens[index],
        start,
        end + 1,
        list(tokens[start : max(start, link)]),
        tokens[link].text if start < index else "",
        split_arguments(tokens[index + 2 : bracket - 1]),
        split_arguments(tokens[bracket + 1 : end]),
    )


def calls(tokens: Tokens, names: Iterable[str]) -> Iterator[Call]:
    """The calls of these names from last to first, so that arguments come before their call."""
    for index in find(tokens, frozenset(names).__contains__):
        if call := call_at(tokens, index):
            yield call


def starts_statement(tokens: Sequence[Token], index: int) -> bool:
    """Whether a statement that stands in a block starts here."""
    before = text_at(tokens, index - 1)
    if before not in ("{", "}", ";") and not before.startswith("#"):
        return False
    return text_at(tokens, enclosing(tokens, index)) == "{"


def statement_end(tokens: Sequence[Token], start: int) -> int:
    """The index after the statement that starts at `start`."""
    index = start
    while text_at(tokens, index) in ("if", "for", "while", "switch"):
        is_if = tokens[index].text == "if"
        index += 1 + (text_at(tokens, index + 1) == "constexpr")
        if text_at(tokens, index) != "(":
            break
        index = closing(tokens, index) + 1
        if is_if:
            index = statement_end(tokens, index)
            if text_at(tokens, index) != "else":
                return index
            index += 1
    if text_at(tokens, index) == "{":
        return closing(tokens, index) + 1
    while text_at(tokens, index) not in (";", "}", ""):
        index = (closing(tokens, index) if tokens[index].text in OPENERS else index) + 1
    return index + (text_at(tokens, index) == ";")


def remove_statement(tokens: Tokens, start: int, end: int) -> None:
    replace(tokens, start, end, [] if starts_statement(tokens, start) else code("{}", tokens[start]))


def split_at(tokens: Sequence[Token], *operators: str) -> list[Tokens]:
    """Splits at the operators outside round, square and curly brackets."""
    parts: list[Tokens] = [[]]
    depth = 0
    for token in tokens:
        depth += (token.text in OPENERS) - (token.text in CLOSERS)
        if not depth and token.text in operators:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def unwrapped(tokens: Sequence[Token]) -> Tokens:
    """The expression without the brackets around it."""
    while text_at(tokens, 0) == "(" and closing(tokens, 0) == len(tokens) - 1:
        tokens = tokens[1:-1]
    return list(tokens)


def as_operand(tokens: Sequence[Token]) -> Tokens:
    """The expression, in brackets unless `.` or `->` can follow it."""
    if ends_a_value(tokens, len(tokens) - 1) and not operand_start(tokens, len(tokens) - 1):
        return list(tokens)
    return code("(_0)", tokens[0], tokens)


def address_of(tokens: Sequence[Token]) -> Tokens:
    inner = unwrapped(tokens)
    return inner[1:] if text_at(inner, 0) == "*" else code("&_0", tokens[0], tokens)


class Name(NamedTuple):
    """`a::b::Name<types>`, and the index after it."""

    qualifier: tuple[str, ...]
    name: str
    types: list[Tokens]
    end: int


def name_at(tokens: Sequence[Token], start: int = 0) -> Name:
    """Reads a qualified name up to its first template arguments."""
    index = start
    while text_at(tokens, index) in ("typename", "const", "::"):
        index += 1
    parts = [text_at(tokens, index)]
    while text_at(tokens, index + 1) == "::" and text_at(tokens, index + 2).isidentifier():
        index += 2
        parts.append(tokens[index].text)
    end = closing_angle(tokens, index + 1, in_type=True) if text_at(tokens, index + 1) == "<" else None
    types = split_arguments(tokens[index + 2 : end]) if end else []
    return Name(tuple(parts[:-1]), parts[-1], types, (end or index) + 1)
