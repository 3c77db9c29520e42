"""The value of the expression in an `#if`."""

import operator
import re
from collections.abc import Callable, Sequence

from opgen.cxx.tokens import CxxError, Token

MAX_NESTING = 100

_LEVELS: tuple[dict[str, Callable[[int, int], int]], ...] = (
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << (b & 63), ">>": lambda a, b: a >> (b & 63)},
    {"+": operator.add, "-": operator.sub},
    # Division by zero is legal on the side of `&&` that is not taken.
    {"*": operator.mul, "/": lambda a, b: b and int(a / b), "%": lambda a, b: b and a - b * int(a / b)},
)
_BINARY = {text: (level, apply) for level, row in enumerate(_LEVELS) for text, apply in row.items()}
_UNARY: dict[str, Callable[[int], int]] = {
    "!": operator.not_,
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
}
_SPELLED_OUT = {"and": "&&", "or": "||", "not": "!", "true": "1"}


def integer_value(text: str) -> int | None:
    """The value of an integer literal such as `0x10u` or `1'000LL`."""
    digits = text.replace("'", "").rstrip("uUlL")
    if not re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[0-7]{0,22}|[1-9][0-9]{0,19}", digits):
        return None
    return int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)


def evaluate(tokens: Sequence[Token], directive: Token) -> int:
    """Evaluates a condition whose macros are expanded. A name left over, called or not, counts as 0."""
    words: list[str] = []
    for token in tokens:
        if token.text == ">" and words[-1:] == [">"]:
            words[-1] = ">>"
        else:
            words.append(_SPELLED_OUT.get(token.text, token.text))
    words = ["", *reversed(words)]

    def expect(text: str) -> None:
        if words.pop() != text:
            raise CxxError(directive.span, "this condition is not a valid expression")

    def operand(depth: int) -> int:
        if depth > MAX_NESTING:
            raise CxxError(directive.span, f"this condition nests deeper than {MAX_NESTING}")
        word = words.pop()
        if word in _UNARY:
            return _UNARY[word](operand(depth + 1))
        if word == "(":
            value = choice(depth + 1)
            expect(")")
            return value
        if word.isidentifier():
            open_brackets = 0
            while words[-1] == "(" or (open_brackets and words[-1]):
                open_brackets += {"(": 1, ")": -1}.get(words.pop(), 0)
            return 0
        number = ord(word[1]) if re.fullmatch("'.'", word) else integer_value(word)
        if number is None:
            raise CxxError(directive.span, "this condition is not a valid expression")
        return number

    def binary(lowest: int, depth: int) -> int:
        value = operand(depth)
        while words[-1] in _BINARY and _BINARY[words[-1]][0] >= lowest:
            level, apply = _BINARY[words.pop()]
            value = (apply(value, binary(level + 1, depth + 1)) + 2**63) % 2**64 - 2**63
        return value

    def choice(depth: int) -> int:
        value = binary(0, depth)
        if words[-1] != "?":
            return value
        words.pop()
        taken = choice(depth + 1)
        expect(":")
        other = choice(depth + 1)
        return taken if value else other

    result = choice(0)
    expect("")
    return result
