"""Turns a method of a kernel or operator class, and the methods that it calls, into free functions."""

from opgen.cxx.classes import Class, bind_template
from opgen.cxx.declarations import MAX_NESTING, Declaration, split_declarations
from opgen.cxx.edits import (
    Tokens,
    code,
    find,
    follows,
    is_free,
    joined,
    name_at,
    operand_start,
    replace,
    spaced,
    statement_end,
    substitute,
    text_at,
    texts,
)
from opgen.cxx.tokens import CxxError, Token, closing, string_literal
from opgen.migrate.legacy.model import FALSE, TRUE
from opgen.migrate.legacy.piece import refusal

_SPECIFIERS = ("virtual", "static", "inline", "const", "override", "final")
_BASES = ("OpKernel", "OperatorWithKernel")


def without_framework(declaration: Declaration, user: Declaration) -> Declaration:
    """Of a kernel or operator class that serves as a helper, the members that `user` reaches."""
    if declaration.kind != "class" or not any(name_at(base).name in _BASES for base in declaration.bases):
        return declaration
    wanted = set(texts(user.block)) | {"operator()"}
    kept: list[Declaration] = []
    while more := [m for m in declaration.members if m.name in wanted - {declaration.name} and m not in kept]:
        kept += more
        wanted |= {text for member in more for text in texts(member.tokens)}
    members = [
        t for m in declaration.members if m in kept for t in m.tokens if t.text not in ("override", "final")
    ]
    head = declaration.tokens[: name_at(declaration.tokens, declaration.name_index).end]
    tokens = spaced(code("_0 {\npublic: _1\n};", head[0], head, members), head[0].space)
    return split_declarations(tokens, declaration.namespace)[0]


class Flattener:
    """`functions` gathers the methods that are reached, each after those that it calls."""

    def __init__(self, op_name: str, is_kernel: bool) -> None:
        self._op_name = op_name
        self._is_kernel = is_kernel
        self._names: dict[tuple[Class, str], str] = {}
        self.functions: list[Declaration] = []

    def function(self, cls: Class, method: Declaration, name: str) -> Declaration:
        """The method under a new name. A kernel's is a template on `T` and `Context`."""
        tokens, at = method.tokens, method.at
        if method.bracket is None or method.body is None or len(self._names) > MAX_NESTING:
            raise CxxError(at.span, f"cannot follow `{method.name}` any further")
        name_start = operand_start(tokens, method.name_index) if method.owner else method.name_index
        result = [
            t for t in tokens[method.head : name_start] if t.text not in _SPECIFIERS or t.text == "const"
        ]
        own = method.template if method.head else []
        shared = [code("typename T", at), code("typename Context", at)] if self._is_kernel else []
        head = code("template <_0>", at, joined(shared + own)) if shared + own else []
        parameters = tokens[method.bracket : closing(tokens, method.bracket) + 1]
        parts = (self._with_members(part, cls, None) for part in (head, result, parameters))
        signature = code(f"_0\n_1 {name} _2", at, *parts)
        hoisted: dict[str, Tokens] = {}
        block = self._with_members(method.block, cls, hoisted)
        for index in find(block, "using".__eq__):
            if self._is_kernel and follows(
                block, index, "using", "T", "=", "typename"
            ):  # the functor's dtype
                replace(block, index, statement_end(block, index), [])
        for index in find(block, ("true", "false").__contains__):
            if follows(block, index - 2, "if", "(", block[index].text, ")"):  # a template argument
                replace(block, index, index + 1, code(TRUE if block[index].text == "true" else FALSE, at))
        block[1:1] = [token for member in hoisted.values() for token in member]
        function = spaced(signature, tokens[0].space) + block
        return split_declarations(function, method.namespace)[0]

    def called(self, cls: Class, owner: Class, name: str) -> str:
        """The free function that stands for the methods of this name, as `owner` sees them."""
        found = [(holder, member) for holder, member in owner.lookup(name) if member.kind == "function"]
        key = (found[0][0], name)
        if key not in self._names:
            is_entry = name in ("Compute", "InferShape", "operator()") or name in self._names.values()
            new = f"{key[0].name}{name.removesuffix('operator()')}" if is_entry else name
            self._names[key] = new + ("" if new not in self._names.values() else str(len(self._names)))
            for holder, method in found:
                if holder is key[0]:
                    self.functions.append(self.function(cls, method, self._names[key]))
        return self._names[key]

    def _with_members(
        self, given: Tokens, cls: Class, hoisted: dict[str, Tokens] | None, depth: int = 0
    ) -> Tokens:
        """The code with no use of its class left. Types and constants go to `hoisted`, or are written out."""
        if depth > MAX_NESTING:
            raise CxxError(given[0].span, "these members are defined in terms of each other")
        members = {member.name for holder in cls.lineage for member in holder.members} - {"T", "Context"}
        members = (members | {"Type", "IsMKLDNNType", "this"}) - {holder.name for holder in cls.lineage}
        tokens = list(given)
        start = len(tokens)
        for index in find(tokens, members.__contains__):
            if index >= start:  # within what was just rewritten
                continue
            at = tokens[index]
            start, owner = self._reach(tokens, index, cls)
            if owner is None:
                continue
            member = next((member for _, member in owner.lookup(at.text)), None)
            if at.text == "this":
                replace(tokens, index, index + 1, refusal("the operator object itself is used here", at))
            elif member is None and follows(tokens, index, "Type", "(", ")"):
                replace(tokens, start, index + 3, code(f"std::string({string_literal(self._op_name)})", at))
            elif member is None and at.text == "IsMKLDNNType":
                replace(tokens, start, index + 3, code(FALSE, at))
            elif member is None:
                self._refuse_state(tokens, start, index, cls)
            elif member.kind == "function":
                self._call(tokens, start, index, self.called(cls, owner, at.text))
            elif member.kind == "alias" and (hoisted is None or member.template):
                used = name_at(tokens, index)
                value = substitute(member.value, bind_template(member.template, used.types))
                value = (
                    value
                    if member.name == name_at(value).name
                    else self._with_members(value, cls, None, depth + 1)
                )
                replace(tokens, start, used.end if member.template else index + 1, value)
            elif hoisted is None:
                replace(
                    tokens, start, index + 1, refusal(f"`{cls.name}::{at.text}` is used in a signature", at)
                )
            else:
                replace(tokens, start, index + 1, [at])
                if at.text not in hoisted:
                    head, value = (
                        member.tokens[: member.name_index + 1],
                        member.tokens[member.name_index + 1 :],
                    )
                    if member.kind != "class":
                        value = self._with_members(value, cls, hoisted, depth + 1)
                    hoisted[at.text] = spaced(head + value, "\n")
        return tokens

    def _reach(self, tokens: Tokens, index: int, cls: Class) -> tuple[int, Class | None]:
        """Where a member's name starts, with `this->` or `Base::`, and the class in which to look it up."""
        if is_free(tokens, index):
            is_declared = text_at(tokens, index - 1) == "using" or text_at(tokens, index + 1) == "="
            return index, None if is_declared else cls
        start = operand_start(tokens, index)
        if (
            tokens[start].text == "this"
            and index - start <= 3
            and tokens[index - 1].text in ("->", "template")
        ):
            return start, cls
        base = name_at(tokens[start : index - 1]).name if tokens[index - 1].text == "::" else ""
        return start, next((holder for holder in cls.lineage if holder.name == base), None)

    def _refuse_state(self, tokens: Tokens, start: int, index: int, cls: Class) -> None:
        at: Token = tokens[index]
        if any(member.name == at.text for holder in cls.lineage for member in holder.members):
            reason = f"`{cls.name}::{at.text}` is state of the class, or is not defined in the sources"
            replace(tokens, start, index + 1, refusal(reason, at))

    def _call(self, tokens: Tokens, start: int, index: int, name: str) -> None:
        at, used = tokens[index], name_at(tokens, index)
        types = [code("T", at), code("Context", at), *used.types] if self._is_kernel else used.types
        replace(tokens, start, used.end, code(f"{name}<_0>" if types else name, at, joined(types)))
