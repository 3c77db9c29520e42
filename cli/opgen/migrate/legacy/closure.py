"""Converts a function together with all that it needs, following the context into its callees."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from opgen.cxx.declarations import Declaration
from opgen.cxx.edits import Tokens, code, enclosing, find, is_free, replace, template_name, text_at, texts
from opgen.cxx.project import Scope, Unit, in_include_order
from opgen.cxx.tokens import CxxError
from opgen.migrate.legacy.assumptions import assume_cpu, assume_dense
from opgen.migrate.legacy.context import ContextBinder, fold_gradient_names
from opgen.migrate.legacy.idioms import rewrite_idioms
from opgen.migrate.legacy.methods import without_framework
from opgen.migrate.legacy.model import CONFIG, CONTEXT, DENSE, NAMESPACE, NOT_DENSE, Entry, unmarked
from opgen.migrate.legacy.piece import Piece, split_pieces
from opgen.migrate.legacy.respell import Mentions, Reference, Respeller, inner_namespace
from opgen.migrate.legacy.simplify import Simplifier
from opgen.migrate.legacy.spellings import SUPPORT
from opgen.migrate.report import Problem

MAX_HELPERS = 1000
MAX_DECLARATION_TOKENS = 30_000
MAX_SIMPLIFICATIONS = 8

_DEVICE_CONTEXTS = {
    "cpu": {"CPUDeviceContext", "CPUContext"},
    "gpu": {"CUDADeviceContext", "GPUContext", "GpuDevice"},
    "xpu": {"XPUDeviceContext", "XPUContext"},
}
_NOT_DENSE_TYPES = {"SelectedRows", "LoDTensorArray"}
_DEVICE_TAKERS = ("GetBlas",)  # phi has these, and they take the device in place of the context


@dataclass(eq=False)
class Helper:
    """One declaration, converted."""

    declaration: Declaration
    pieces: list[Piece]
    mentions: Mentions
    had_other_kinds: bool = False
    was_method: bool = False
    uses: set[tuple[str, ...]] = field(default_factory=set)  # the keys of the helpers that it names


@dataclass
class Body:
    """A kernel or an InferMeta, with its helpers in the order of their declaration."""

    entry: Entry
    backend: str
    is_meta: bool
    root: Helper
    helpers: list[Helper] = field(default_factory=list)
    units: list[Unit] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    gained: dict[str, set[str]] = field(default_factory=dict)  # the parameters that each callee gains

    @property
    def pieces(self) -> list[Piece]:
        return [piece for helper in (self.root, *self.helpers) for piece in helper.pieces]

    def parameters_of(self, callee: str) -> list[str]:
        order = [slot.mark("parameter") for slot in self.entry.signature + self.entry.computed] + [CONFIG]
        return [mark for mark in order if mark in self.gained.get(callee, ())]

    def callee(self, piece: Piece, tokens: Tokens, index: int) -> str | None:
        """The functions to which the context at `index` is passed. Empty where only the device is wanted."""
        bracket = enclosing(tokens, index)
        if text_at(tokens, index - 1) not in "({," or text_at(tokens, index + 1) not in ",)}" or bracket < 1:
            return None
        name = template_name(tokens, bracket - 1)
        declared_type = text_at(tokens, template_name(tokens, name - 1))
        for candidate in (tokens[name].text, declared_type):
            if candidate in self.gained:
                return candidate
        if tokens[name].text in _DEVICE_TAKERS or tokens[name].text == piece.context_field:
            return ""
        is_object = (
            not tokens[name].is_name
            or piece.declared[tokens[name].text]
            or tokens[name].text in piece.outer_names
        )
        return "operator()" if is_object and "operator()" in self.gained else None


def convert_body(
    root: Declaration, methods: list[Declaration], entry: Entry, scope: Scope, backend: str
) -> Body:
    """`backend` is `meta` for an InferShape. `methods` are functions that only the root's class declares."""
    return _Converter(entry, scope, backend).convert(root, methods)


class _Converter:
    def __init__(self, entry: Entry, scope: Scope, backend: str) -> None:
        self._entry, self._scope = entry, scope
        self._side, self._is_meta = backend, backend == "meta"
        self._backend = "cpu" if self._is_meta else backend
        self._support = scope.project.unit(SUPPORT)

    def convert(self, root: Declaration, methods: list[Declaration]) -> Body:
        own = [self._own(declaration, declaration is root, methods) for declaration in (root, *methods)]
        for helper in own:
            helper.was_method = True
        body = Body(self._entry, self._backend, self._is_meta, own[0])
        carried: dict[Declaration, Helper] = {}
        waiting = list(own)
        while waiting:
            helper = waiting.pop()
            for reference, at in helper.mentions.references.items():
                found = self._declarations(reference, helper.declaration)
                helper.uses |= {declaration.key for declaration in found}
                if found and not _is_defined(found):
                    body.problems.append(
                        Problem(at.span, f"`{reference.name}` is not defined in the sources")
                    )
                for declaration in found:
                    if declaration not in carried:
                        carried[declaration] = self._helper(declaration, helper.declaration)
                        waiting.append(carried[declaration])
            if len(carried) > MAX_HELPERS:
                raise CxxError(root.at.span, f"this needs more than {MAX_HELPERS} helpers")
        project = self._scope.project
        used = dict.fromkeys(map(project.unit_of, [*carried, root]))
        order = [self._support, *in_include_order([self._scope.unit, *sorted(used, key=lambda u: u.path)])]
        body.units = [unit for unit in dict.fromkeys(order) if unit in used]
        body.helpers = [carried[d] for unit in body.units for d in unit.declarations if d in carried] + own[
            1:
        ]
        _thread_context(body)
        _report(body)
        return body

    def _own(self, declaration: Declaration, is_root: bool, methods: list[Declaration]) -> Helper:
        helper = _convert(declaration, self._entry, self._scope, self._side, is_root)
        tokens = helper.pieces[0].tokens
        beside = {d.name: (*inner_namespace(d.namespace), d.name) for d in methods}
        beside |= {name: (name,) for name in self._support.by_name if not self._scope.named(name)}
        for index in find(tokens, beside.__contains__) if is_root else ():
            if is_free(tokens, index):
                replace(
                    tokens,
                    index,
                    index + 1,
                    code("::".join((NAMESPACE, *beside[tokens[index].text])), tokens[index]),
                )
        return helper

    def _helper(self, declaration: Declaration, user: Declaration) -> Helper:
        scope = self._scope.project.scope(self._scope.project.unit_of(declaration))
        declaration = without_framework(declaration, user)
        if {"ExecutionContext", "InferShapeContext"}.isdisjoint(texts(declaration.tokens)):
            return _convert_plain(declaration, scope, self._backend)
        return _convert(declaration, self._entry, scope, self._side, False)

    def _declarations(self, reference: Reference, user: Declaration) -> list[Declaration]:
        project = self._scope.project
        found: dict[Declaration, None] = {}
        for scope in dict.fromkeys([self._scope, project.scope(project.unit_of(user))]):
            found |= dict.fromkeys(
                scope.with_definitions(scope.lookup(reference.name, reference.qualifier, user.namespace))
            )
        if not found and not reference.qualifier:
            return self._support.by_name.get(reference.name, [])
        if found and not _is_defined(list(found)):
            keys = {declaration.key for declaration in found}
            linked = (d for unit in project.sources for d in unit.by_name.get(reference.name, ()))
            found |= dict.fromkeys(d for d in linked if d.key in keys)
        return [d for d in found if self._applies(d)] or list(found)

    def _applies(self, declaration: Declaration) -> bool:
        """False for an overload or specialization for another device or another kind of variable."""
        head = set(texts(declaration.tokens[: declaration.body]))
        others = set().union(
            *(names for backend, names in _DEVICE_CONTEXTS.items() if backend != self._backend)
        )
        for_other_device = not head.isdisjoint(others) and head.isdisjoint(_DEVICE_CONTEXTS[self._backend])
        return declaration.kind == "alias" or not (for_other_device or head & _NOT_DENSE_TYPES)


def _is_defined(found: list[Declaration]) -> bool:
    """False where a header declares a function or method that no file at hand defines."""
    if all(declaration.kind == "function" for declaration in found):
        return any(declaration.block for declaration in found)
    methods = [
        m
        for d in found
        for m in (d.members or [d])
        if m.kind == "function" and "=" not in texts(m.tokens[-3:])
    ]
    return not methods or any(method.block for method in methods)


@lru_cache(maxsize=8192)
def _convert_plain(declaration: Declaration, scope: Scope, backend: str) -> Helper:
    """A helper without a context is the same for every op."""
    return _convert(declaration, Entry("", "", declaration.at), scope, backend, False)


def _convert(declaration: Declaration, entry: Entry, scope: Scope, backend: str, is_root: bool) -> Helper:
    if len(declaration.tokens) > MAX_DECLARATION_TOKENS:
        raise CxxError(declaration.at.span, f"this is longer than {MAX_DECLARATION_TOKENS} tokens")
    helper = Helper(declaration, split_pieces(declaration), Mentions())
    respeller = Respeller(scope, declaration.namespace, helper.mentions)
    for piece in helper.pieces:
        if not piece.tokens:
            continue
        fold_gradient_names(piece.tokens)
        simplifier = Simplifier(piece, entry)
        binder = ContextBinder(piece, entry, scope, backend == "meta") if piece.context_name else None
        if binder:
            binder.bind()
        helper.had_other_kinds |= assume_dense(piece.tokens)
        if backend == "cpu":
            assume_cpu(piece.tokens)
        for _ in range(MAX_SIMPLIFICATIONS):
            if not any(text.startswith("__opgen") for text in texts(piece.tokens)) or not simplifier.step():
                break
            if binder:
                binder.bind()
        rewrite_idioms(piece, entry, backend)
        simplifier.normalize()
        respeller.respell(piece, is_root)
    return helper


def _marks(piece: Piece, entry: Entry) -> set[str]:
    marked = filter(None, map(entry.marked, set(texts(piece.tokens))))
    return {slot.mark("parameter") for slot, _ in marked} | ({CONFIG} & set(texts(piece.tokens)))


def _thread_context(body: Body) -> None:
    """Works out which arguments each function that had the context needs in its place."""
    takers = [piece for piece in body.pieces if piece.context_name]
    body.gained = {piece.group: set() for piece in takers[1:]}
    callees: dict[Piece, set[str]] = {}
    for piece in takers:
        piece.needs, callees[piece] = _marks(piece, body.entry), set()
        for index in find(piece.tokens, CONTEXT.__eq__):
            if (callee := body.callee(piece, piece.tokens, index)) is None:
                reason = f"`{piece.context_name}` goes to code that is not in the sources"
                body.problems.append(Problem(piece.tokens[index].span, reason))
            elif callee:
                callees[piece].add(callee)
    changed = True
    while changed:
        changed = False
        for piece in takers:
            needs = piece.needs.union(*(body.gained[callee] for callee in callees[piece]))
            group = body.gained[piece.group] if piece is not takers[0] else None
            changed |= needs != piece.needs or (group is not None and not needs <= group)
            piece.needs = needs
            if group is not None:
                group |= needs


def _report(body: Body) -> None:
    helpers = [body.root, *body.helpers]
    known = {name for helper in helpers for name in (*helper.mentions.introduced, helper.declaration.name)}
    known |= {word[0].text for helper in helpers for word in helper.declaration.enumerators}
    for helper in helpers:
        body.problems += helper.mentions.problems
        body.problems += [
            Problem(at.span, f"`{name}` is not in the sources, and has no counterpart in phi")
            for name, at in helper.mentions.called.items()
            if known.isdisjoint(name.split("::")) and not any(h.mentions.names_phi for h in helpers)
        ]
    body.problems += _leftovers(body.pieces)
    body.problems = list(dict.fromkeys(Problem(span, unmarked(reason)) for span, reason in body.problems))


def _leftovers(pieces: Iterable[Piece]) -> list[Problem]:
    found = (token for piece in pieces for token in piece.tokens if token[0] in (DENSE, NOT_DENSE))
    return [
        Problem(token.span, "this depends on the kind of variable, which phi does not have")
        for token in found
    ]
