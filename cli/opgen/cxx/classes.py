"""A class with its template arguments filled in: its bases and its members."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from opgen.cxx.declarations import MAX_NESTING, Declaration, parameter_name, split_declarations
from opgen.cxx.edits import Name, Tokens, name_at, split_at, substitute, texts
from opgen.cxx.project import Scope
from opgen.cxx.tokens import CxxError, Token

MAX_TYPE_TOKENS = 2000

# Spellings of one type, which a specialization and its use need not share.
_SYNONYMS = {"CPUDeviceContext": "CPUContext", "CUDADeviceContext": "GPUContext"}


@dataclass(eq=False)
class Class:
    declaration: Declaration
    arguments: list[Tokens]
    values: dict[str, Tokens]  # of its template parameters
    scope: Scope
    depth: int

    @property
    def name(self) -> str:
        return self.declaration.name

    @cached_property
    def bases(self) -> list["Class | Name"]:
        """A base that is not in the sources, such as the framework's, is only a name."""
        found: list[Class | Name] = []
        for base in self.declaration.bases:
            tokens = substitute(base, self.values)
            found.append(
                find_class(tokens, self.scope, self.declaration.namespace, self.depth + 1) or name_at(tokens)
            )
        return found

    @cached_property
    def lineage(self) -> list["Class"]:
        """The class, then its bases."""
        inherited = [cls for base in self.bases if isinstance(base, Class) for cls in base.lineage]
        if len(inherited) > MAX_NESTING:
            raise CxxError(self.declaration.at.span, f"`{self.name}` has more than {MAX_NESTING} bases")
        return [self, *inherited]

    @property
    def outside_bases(self) -> dict[str, Name]:
        return {base.name: base for cls in self.lineage for base in cls.bases if isinstance(base, Name)}

    @cached_property
    def members(self) -> list[Declaration]:
        """Its own members with the template arguments put in, those defined outside the class first."""
        found = []
        key = self.declaration.key
        for outside in self.scope.with_definitions([d for d in self.scope.named(self.name) if d.key == key]):
            values = _match(outside.owner.types, self.arguments, outside.template) if outside.owner else None
            if values is not None and outside.owner:
                start = outside.head if outside.owner.types else 0
                found += split_declarations(substitute(outside.tokens[start:], values), outside.namespace)
        block = substitute(self.declaration.block[1:-1], self.values)
        return found + split_declarations(block, self.declaration.namespace, self.name)

    def lookup(self, name: str) -> Iterator[tuple["Class", Declaration]]:
        """The members of this name that have a body or a value, overriding ones first."""
        for cls in self.lineage:
            for member in cls.members:
                if member.name == name and (member.block if member.kind == "function" else member.value):
                    yield cls, member


def _comparable(tokens: Sequence[Token]) -> list[str]:
    words = texts(tokens)
    last_parts = (
        word for word, after in zip(words, [*words[1:], ""], strict=False) if "::" not in (word, after)
    )
    return [_SYNONYMS.get(word, word) for word in last_parts]


def _match(
    pattern: list[Tokens], arguments: list[Tokens], template: list[Tokens]
) -> dict[str, Tokens] | None:
    names = set(map(parameter_name, template))
    values = {}
    for wanted, given in zip(pattern, arguments, strict=False):
        if len(wanted) == 1 and wanted[0].text in names:
            values[wanted[0].text] = given
        elif _comparable(wanted) != _comparable(given):
            return None
    return values


def bind_template(template: list[Tokens], arguments: list[Tokens]) -> dict[str, Tokens]:
    """The value of each template parameter, with defaults for the arguments left out."""
    values: dict[str, Tokens] = {}
    for position, parameter in enumerate(template):
        default = split_at(parameter, "=")[1:]
        if position < len(arguments) or default:
            value = arguments[position] if position < len(arguments) else substitute(default[0], values)
            values[parameter_name(parameter) or f"#{position}"] = value
    return values


def resolve_alias(tokens: Tokens, scope: Scope, namespace: tuple[str, ...]) -> Tokens:
    """The type that a name stands for, through `using` and `typedef`."""
    for _ in range(MAX_NESTING):
        name = name_at(tokens)
        alias = next(
            (d for d in scope.lookup(name.name, name.qualifier, namespace) if d.kind == "alias"), None
        )
        if alias is None or name.end != len(tokens) or len(tokens) > MAX_TYPE_TOKENS:
            break
        target = substitute(alias.value, bind_template(alias.template, name.types))
        if not alias.template and name.types:  # `using a::Name;` and then `Name<...>`
            target += tokens[texts(tokens).index("<") :]
        if texts(target) == texts(tokens) or not target:
            break
        tokens, namespace = target, alias.namespace
    return tokens


def find_class(tokens: Tokens, scope: Scope, namespace: tuple[str, ...], depth: int = 0) -> Class | None:
    """The class that a type names, or the specialization of it that fits."""
    if depth > MAX_NESTING or len(tokens) > MAX_TYPE_TOKENS:
        raise CxxError(tokens[0].span, f"classes derive from each other more than {MAX_NESTING} deep")
    name = name_at(resolve_alias(tokens, scope, namespace))
    found = [d for d in scope.lookup(name.name, name.qualifier, namespace) if d.kind == "class"]
    primary = next((d for d in found if not d.specialization), None)
    arguments = list(bind_template(primary.template, name.types).values()) if primary else name.types
    for declaration in sorted(found, key=lambda d: (not d.specialization, len(d.template))):
        if declaration.body is not None:
            pattern = declaration.specialization
            template = declaration.template
            values = _match(pattern, arguments, template) if pattern else bind_template(template, arguments)
            if values is not None:
                return Class(declaration, arguments, values, scope, depth)
    return None
