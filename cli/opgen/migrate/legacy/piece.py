"""A function, or other stretch of code, on its way from fluid to phi."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from opgen.cxx.declarations import Declaration, parameter_name, split_declarations
from opgen.cxx.edits import (
    ASSIGNMENTS,
    Tokens,
    code,
    enclosing,
    ends_a_value,
    is_free,
    replace,
    substitute,
    text_at,
    texts,
)
from opgen.cxx.syntax import Tree
from opgen.cxx.tokens import Token, string_literal
from opgen.migrate.legacy.model import CONTEXT, CONTEXT_PARAMETER, REFUSED

_DEVICE_TYPES = ("DeviceContext", "CPUContext", "GPUContext")
CONTEXT_TYPES = frozenset({"ExecutionContext", "InferShapeContext"})


@dataclass(eq=False)
class Piece:
    tokens: Tokens
    name: str = ""  # of the function
    parameters: list[str] = field(default_factory=list)
    outer_names: frozenset[str] = frozenset()  # template parameters, and the members of its class
    is_function: bool = False
    context_name: str = ""  # what the source calls the legacy context, if it has one
    context_field: str = ""  # the member in which its class stores the context
    group: str = ""  # pieces that must gain the same parameters: overloads, or all of such a class
    template: list[Tokens] = field(default_factory=list)  # the function's own parameters
    device_name: str = ""  # a parameter that is a device context
    aliases: dict[str, str] = field(default_factory=dict)  # slot -> the local name that it replaced
    needs: set[str] = field(default_factory=set)  # the marks of the parameters that it gains
    _declared: Counter[str] | None = None

    @property
    def declared(self) -> Counter[str]:
        """How often each local name is declared."""
        if self._declared is None:
            self._declared = Counter(self.parameters)
            found = split_declarations(self.tokens, within=self.name) if self.is_function else []
            if found and found[0].block:
                self._declared += Tree(found[0].block).declared_names()
        return self._declared

    def forget_declarations(self) -> None:
        self._declared = None

    def uses(self, name: str) -> list[int]:
        return [i for i, token in enumerate(self.tokens) if token[0] == name and is_free(self.tokens, i)]

    def is_modified(self, name: str) -> bool:
        """Whether a local may change after its declaration."""
        tokens = self.tokens
        for index in self.uses(name)[1:]:
            before, after = text_at(tokens, index - 1), text_at(tokens, index + 1)
            is_prefix = not ends_a_value(tokens, index - 2)
            bracket = enclosing(tokens, index) if {before, after} <= set("()[],&") else -1
            if (
                (after in ASSIGNMENTS and not (before == "*" and is_prefix))
                or before in ("++", "--")
                or (before == "&" and is_prefix and after not in ("->", ".", "["))
                or text_at(tokens, bracket - 1) in ("swap", "tie")
                or (text_at(tokens, bracket) == "[" and not ends_a_value(tokens, bracket - 1))  # captured
            ):
                return True
        return False


def refusal(reason: str, at: Token) -> Tokens:
    """Stands in for what cannot be converted. It is reported only if it outlives the removal of dead code."""
    return code(f"{REFUSED}({string_literal(reason)})", at)


def split_pieces(declaration: Declaration) -> list[Piece]:
    """A function is one piece. A class has one for each method, and for the text between."""
    return list(_pieces(declaration, frozenset(), "", ""))


def _pieces(declaration: Declaration, outer: frozenset[str], stored: str, owner: str) -> Iterator[Piece]:
    outer |= set(map(parameter_name, declaration.template))
    tokens = declaration.tokens
    if declaration.kind == "function":
        yield _function(declaration, outer, stored, owner)
        return
    if declaration.kind == "variable" and declaration.name == stored:
        yield Piece(code(f"{CONTEXT_PARAMETER};", tokens[0]), "", [], outer, False, stored, stored, owner)
        return
    members = declaration.members
    outer |= {member.name for member in members if member.name != declaration.name}
    fields = (m for m in members if m.kind == "variable" and "ExecutionContext" in texts(m.tokens))
    stored = next((member.name for member in fields), "")
    start = 0
    for member in members:
        place = next(i for i in range(start, len(tokens)) if tokens[i] is member.tokens[0])
        yield Piece(tokens[start:place], outer_names=outer)
        yield from _pieces(member, outer, stored, declaration.name)
        start = place + len(member.tokens)
    yield Piece(tokens[start:], outer_names=outer)


def _function(function: Declaration, outer: frozenset[str], stored: str, owner: str) -> Piece:
    parameters = function.parameters
    piece = Piece(list(function.tokens), function.name, list(map(parameter_name, parameters)), outer, True)
    piece.context_name = piece.context_field = stored
    piece.group = owner if stored else function.name
    piece.template = function.template
    devices = (
        p for p in parameters if len(p) > 2 and p[-2].text == "&" and p[-3].text.endswith(_DEVICE_TYPES)
    )
    piece.device_name = next(map(parameter_name, devices), "")
    for parameter in parameters:
        if not CONTEXT_TYPES.isdisjoint(texts(parameter)):
            start = next(index for index, token in enumerate(piece.tokens) if token is parameter[0])
            replace(piece.tokens, start, start + len(parameter), code(CONTEXT_PARAMETER, parameter[0]))
            piece.context_name = parameter_name(parameter) or "ctx"
            break
    if piece.context_name:
        piece.tokens = substitute(piece.tokens, {piece.context_name: code(CONTEXT, function.at)})
        for index, token in enumerate(piece.tokens):
            is_initializer = text_at(piece.tokens, index + 1) in ("(", "{")  # of the member that stores it
            if token.text == CONTEXT and is_initializer:
                piece.tokens[index] = token._replace(text=piece.context_name)
    return piece
