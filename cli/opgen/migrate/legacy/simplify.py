"""Removes what binding the context leaves idle: copies of arguments, settled tests and dead branches."""

from collections import Counter

from opgen.cxx.edits import (
    ASSIGNMENTS,
    Tokens,
    calls,
    code,
    enclosing,
    ends_a_value,
    find,
    follows,
    opening,
    remove_statement,
    replace,
    spaced,
    split_at,
    starts_statement,
    statement_end,
    substitute,
    text_at,
    texts,
    unwrapped,
)
from opgen.cxx.tokens import closing, spell, split_arguments
from opgen.migrate.legacy.context import quoted
from opgen.migrate.legacy.makers import attribute_type
from opgen.migrate.legacy.model import (
    ABSENT,
    CONTEXT,
    DENSE,
    DEVICE,
    FALSE,
    NOT_DENSE,
    TRUE,
    Entry,
    Slot,
    is_argument_mark,
)
from opgen.migrate.legacy.piece import Piece

_CONSTANT_MARKS = frozenset({TRUE, FALSE, DENSE, NOT_DENSE, *ABSENT.values()})
_READ_ONLY_METHODS = ("size", "empty", "c_str", "length", "find", "substr", "compare")
_CHECKS = ("OP_INOUT_CHECK", "PADDLE_ENFORCE", "PADDLE_ENFORCE_NOT_NULL", "PD_CHECK")
_COMPARISONS = {"PADDLE_ENFORCE_EQ": "==", "PADDLE_ENFORCE_NE": "!="}


class Simplifier:
    def __init__(self, piece: Piece, entry: Entry) -> None:
        self._piece, self._entry = piece, entry
        self._uses_at_first = Counter(texts(piece.tokens))

    def step(self) -> bool:
        """Returns whether anything changed."""
        before = texts(self._piece.tokens)
        self.normalize()
        self._remove_aliases()
        self.normalize()
        self._remove_checks()
        self._fold_branches()
        self._remove_unused()
        return texts(self._piece.tokens) != before

    # Marks

    def normalize(self) -> None:
        """Gives each use of a mark one spelling: `*pointer` is the value, `pointer != nullptr` is `given`."""
        tokens = self._piece.tokens
        for index in find(tokens, lambda text: is_argument_mark(text) or text in _CONSTANT_MARKS):
            while rewrite := self._rewrite(tokens, index):
                start, end, new = rewrite
                replace(tokens, start, end, code(new, tokens[index]))
                index = start

    def _rewrite(self, tokens: Tokens, index: int) -> tuple[int, int, str] | None:
        text, before, after = (text_at(tokens, index + shift) for shift in (0, -1, 1))
        marked = self._entry.marked(text)
        if not marked and text not in _CONSTANT_MARKS:
            return None
        is_prefix = before in ("(", "*", "&") and not ends_a_value(tokens, index - 2)
        keeps_brackets = text_at(tokens, index - 2) in (
            "if",
            "while",
            "switch",
            "sizeof",
            "decltype",
            ">",
            "typeid",
        )
        if before == "(" and after == ")" and is_prefix and not keeps_brackets:
            return index - 1, index + 2, text
        if text in (TRUE, FALSE):
            other = FALSE if text == TRUE else TRUE
            if before == "!":
                return index - 1, index + 1, other
            compared = {"== true": text, "> 0": text, "!= false": text, "== false": other, "!= true": other}
            result = compared.get(f"{after} {text_at(tokens, index + 2)}")
            return (index, index + 3, result) if result else None
        if text in (DENSE, NOT_DENSE):
            if after == "[" or follows(tokens, index + 1, ".", "front", "("):
                return index, closing(tokens, index + (1 if after == "[" else 3)) + 1, text
            if after in ("==", "!=") and {text, other := text_at(tokens, index + 2)} in (
                {DENSE},
                {DENSE, NOT_DENSE},
            ):
                return index, index + 3, TRUE if (text == other) == (after == "==") else FALSE
            return None
        if text in ABSENT.values() or (marked and marked[1] == "pointer"):
            given = marked[0].mark("given") if marked else FALSE
            if after in ("==", "!=") and text_at(tokens, index + 2) in ("nullptr", "NULL") and before != "*":
                return index, index + 3, "!" * (after == "==") + given
            if before in ("==", "!=") and text_at(tokens, index - 2) == "nullptr" and after != "->":
                return index - 2, index + 1, "!" * (before == "==") + given
            in_test = (
                before in ("&&", "||") or after in ("&&", "||", "?") or follows(tokens, index - 2, "if", "(")
            )
            if after != "->" and (
                before == "!" or (in_test and {before, after}.isdisjoint(("==", "!=", "*")))
            ):
                return index, index + 1, given
        if not marked:
            return None
        slot, form = marked
        if form == "pointer" and after == "->":
            return index, index + 2, f"{slot.mark()}."
        if form == "pointer" and before == "*" and is_prefix:
            return index - 1, index + 1, slot.mark()
        if form == "value" and slot.type == "Tensor" and before == "&" and is_prefix and after != ".":
            return index - 1, index + 1, slot.mark("pointer")
        if form == "value" and slot.type == "Tensor" and follows(tokens, index + 1, ".", "Type", "(", ")"):
            return index, index + 5, DENSE
        return self._rewrite_names(tokens, index, slot) if form == "names" else None

    def _rewrite_names(self, tokens: Tokens, index: int, slot: Slot) -> tuple[int, int, str] | None:
        """Variables have no names in phi. Code asks only how many there are, or wants one for a message."""
        if text_at(tokens, index + 1) == "[" or follows(tokens, index + 1, ".", "front", "("):
            end = closing(tokens, index + (1 if tokens[index + 1].text == "[" else 3)) + 1
            return index, end, f"std::string({quoted(slot.name, tokens[index])[0].text})"
        method = text_at(tokens, index + 2) if follows(tokens, index + 3, "(", ")") else ""
        if method in ("size", "empty") and slot.is_list:
            return index, index + 1, slot.mark()
        if method == "size":
            return (
                index,
                index + 5,
                f"static_cast<size_t>({slot.mark('given')})" if slot.may_be_null else "1UL",
            )
        return (index, index + 5, f"!{slot.mark('given')}") if method == "empty" else None

    # Locals that only copy an argument

    def _remove_aliases(self) -> None:
        piece = self._piece
        start = 0
        while start < len(piece.tokens) - 2:
            start += 1
            if piece.tokens[start].text == "=" and piece.tokens[start + 1].text.startswith("__opgen"):
                start = self._remove_alias(start)

    def _declaration_start(self, name_index: int) -> int | None:
        tokens = self._piece.tokens
        start = name_index
        while start and (
            tokens[start - 1].is_name or tokens[start - 1].text in ("::", "<", ">", "*", "&", "&&")
        ):
            start -= 1
        declares = (
            start < name_index and tokens[start].is_name and tokens[start].text not in ("else", "return")
        )
        return start if declares and starts_statement(tokens, start) else None

    def _remove_alias(self, equals: int) -> int:
        """Returns where to go on."""
        piece, tokens = self._piece, self._piece.tokens
        end = statement_end(tokens, equals)
        name, value = tokens[equals - 1].text, tokens[equals + 1 : end - 1]
        if texts(value) not in ([value[0].text], [DEVICE, ".", "GetPlace", "(", ")"]):
            return equals
        start = self._declaration_start(equals - 1)
        if start is None or not self._is_alias(name, tokens[start : equals - 1], value[0].text, start):
            return equals
        scope_end = closing(tokens, enclosing(tokens, start))
        if piece.declared[name] > 1 and self._is_declared_again(name, end, scope_end):
            return equals
        if marked := self._entry.marked(value[0].text):
            piece.aliases.setdefault(marked[0].name, name)
        tokens[end:scope_end] = substitute(tokens[end:scope_end], {name: value})
        replace(tokens, start, end, [])
        piece.declared[name] -= 1
        return start

    def _is_declared_again(self, name: str, start: int, end: int) -> bool:
        inner = Piece(code("void f() { _0 }", self._piece.tokens[start], self._piece.tokens[start:end]))
        inner.is_function = True
        return inner.declared[name] > 0

    def _is_alias(self, name: str, kind: Tokens, mark: str, start: int) -> bool:
        piece = self._piece
        marked = self._entry.marked(mark)
        is_view = "&" in texts(kind) or (kind[0].text == "const" and "*" not in texts(kind))
        plain = spell(token for token in kind if token.text not in ("const", "&"))
        if "static" in texts(kind) or is_argument_mark(name):
            return False
        if marked is None or marked[1] not in ("value", "number"):
            is_flag = mark in (TRUE, FALSE) or (marked and marked[1] == "given")
            known = marked or mark in _CONSTANT_MARKS or mark in (CONTEXT, DEVICE)
            return (
                bool(known) and (not is_flag or plain in ("bool", "auto")) and not self._changes(name, start)
            )
        slot = marked[0]
        if slot.type == "Tensor":
            return "&" in texts(kind)
        if (
            slot.role == "attr"
            and plain != "auto"
            and attribute_type(plain) != slot.type.replace("DataType", "int")
        ):
            return False
        if slot.is_list and slot.optional:
            return False
        if slot.is_list or slot.type == "str":
            return is_view or self._is_only_read(name)
        # A parameter is a copy already, so it may change if nothing else reads it.
        is_sole_use = (
            not (slot.definition or piece.context_field)
            and len(piece.uses(mark)) == 1
            and not piece.uses(CONTEXT)
            and marked[1] == "value"
        )
        is_outermost = enclosing(piece.tokens, enclosing(piece.tokens, start)) < 0
        return not self._changes(name, start) or (is_sole_use and is_outermost)

    def _changes(self, name: str, start: int) -> bool:
        tokens = self._piece.tokens
        return Piece(tokens[start : closing(tokens, enclosing(tokens, start))]).is_modified(name)

    def _is_only_read(self, name: str) -> bool:
        tokens = self._piece.tokens
        for index in self._piece.uses(name)[1:]:
            before, after = text_at(tokens, index - 1), text_at(tokens, index + 1)
            if after == "[":
                is_read = text_at(tokens, closing(tokens, index + 1) + 1) not in ASSIGNMENTS
            elif after == ".":
                is_read = text_at(tokens, index + 2) in _READ_ONLY_METHODS
            elif before == ":":  # a range `for`
                is_read = "&" not in texts(tokens[enclosing(tokens, index) : index])
            else:
                is_read = after not in ASSIGNMENTS and text_at(tokens, enclosing(tokens, index) - 1) != "swap"
            if not is_read or before in ("&", "++", "--"):
                return False
        return True

    def _remove_unused(self) -> None:
        """Removes locals whose every use has gone, such as the names of arguments."""
        tokens = self._piece.tokens
        counts = Counter(texts(tokens))
        for index in find(tokens, lambda text: counts[text] == 1 and self._uses_at_first[text] > 1):
            start = self._declaration_start(index) if text_at(tokens, index + 1) == "=" else None
            if start is not None:
                end = statement_end(tokens, index)
                value = texts(tokens[index + 2 : end])
                brackets = [place for place, text in enumerate(value) if text == "("]
                if all(value[p + 1] == ")" and value[p - 2] in (".", "->") for p in brackets):
                    replace(tokens, start, end, [])

    # Conditions that are settled

    def _folded(self, condition: Tokens) -> Tokens:
        inner = unwrapped(condition)
        if {TRUE, FALSE}.isdisjoint(texts(inner)) or len(split_at(inner, "?", ",", ";", "=")) > 1:
            return condition
        for sign, deciding in (("||", TRUE), ("&&", FALSE)):
            if len(parts := split_at(inner, sign)) > 1 and all(parts):
                folded = list(map(self._folded, parts))
                if [deciding] in map(texts, folded):
                    return code(deciding, inner[0])
                kept = [part for part in folded if texts(part) not in ([TRUE], [FALSE])] or folded[:1]
                result = kept[0]
                for part in kept[1:]:
                    result = code(f"_0 {sign} _1", inner[0], result, part)
                return (
                    code("(_0)", inner[0], result)
                    if len(inner) < len(condition) and len(result) > 1
                    else result
                )
        if inner[0].text == "!" and text_at(inner, 1) == "(" and closing(inner, 1) == len(inner) - 1:
            return code("!_0", inner[0], self._folded(inner[1:]))
        return inner if len(inner) == 1 else condition

    def _remove_checks(self) -> None:
        tokens = self._piece.tokens
        for call in calls(tokens, (*_CHECKS, *_COMPARISONS)):
            arguments = split_arguments(tokens[call.start + 2 : call.end - 1], templates=False)
            if not arguments or not arguments[0]:
                continue
            tested = texts(self._folded(arguments[0]))
            marked = self._entry.marked(tested[0]) if len(tested) == 1 else None
            if marked and marked[1] == "pointer" and not marked[0].may_be_null:
                tested = [TRUE]
            if call.name.text in _COMPARISONS:
                pair = (*tested, _COMPARISONS[call.name.text], spell(arguments[1]) if arguments[1:] else "")
                holds = pair in ((TRUE, "==", "true"), (FALSE, "==", "false"), (TRUE, "!=", "nullptr"))
                holds |= pair in ((DENSE, "==", DENSE), ("1UL", "==", "1"), ("1UL", "==", "1UL"))
            else:
                holds = tested == [TRUE]
            if holds:
                remove_statement(tokens, call.start, call.end + (text_at(tokens, call.end) == ";"))
        for call in calls(tokens, ("GET_DATA_SAFELY", "Ref")):
            marked = self._entry.marked(spell(call.arguments[0])) if call.arguments else None
            if marked and marked[1] == "pointer" and not marked[0].optional:
                replace(tokens, call.start, call.end, code(marked[0].mark(), call.name))
        for index in find(tokens, "=".__eq__):
            if text_at(tokens, index - 2) in ("bool", "auto"):
                end = statement_end(tokens, index) - 1
                tokens[index + 1 : end] = spaced(self._folded(tokens[index + 1 : end]), " ")

    def _fold_branches(self) -> None:
        tokens = self._piece.tokens
        for index in find(tokens, "if".__eq__):
            if text_at(tokens, index + 1) != "(":
                continue
            end = closing(tokens, index + 1)
            tokens[index + 2 : end] = condition = self._folded(tokens[index + 2 : end])
            then = index + len(condition) + 3
            middle, end = statement_end(tokens, then), statement_end(tokens, index)
            branches = {TRUE: tokens[then:middle], FALSE: tokens[middle + 1 : end]}
            if (kept := branches.get(spell(condition))) is not None:
                self._keep_branch(index, end, kept)
            elif texts(branches[TRUE]) == texts(branches[FALSE]) and self._is_pure(condition):
                self._keep_branch(index, end, branches[TRUE])
            elif texts(branches[FALSE]) == ["{", "}"]:
                del tokens[middle:end]
            elif end == middle and texts(branches[TRUE]) == ["{", "}"] and self._is_pure(condition):
                self._keep_branch(index, end, [])

    def _is_pure(self, condition: Tokens) -> bool:
        called = (opening(condition, i) - 1 for i, token in enumerate(condition) if token.text == ")")
        only_methods = all(
            not ends_a_value(condition, i) or text_at(condition, i - 1) in (".", "::") for i in called
        )
        return only_methods and ASSIGNMENTS.isdisjoint(texts(condition))

    def _keep_branch(self, start: int, end: int, kept: Tokens) -> None:
        piece, tokens = self._piece, self._piece.tokens
        if not kept and text_at(tokens, start - 1) == "else":
            del tokens[start - 1 : end]
        elif not kept:
            remove_statement(tokens, start, end)
        else:
            replace(tokens, start, end, kept)
        piece.forget_declarations()
        if text_at(kept, 0) == "{" and starts_statement(tokens, start):
            inner = Piece(code("void f() _0", kept[0], kept), is_function=True)
            if all(piece.declared[name] == count for name, count in inner.declared.items()):
                replace(tokens, start + len(kept) - 1, start + len(kept), [])
                replace(tokens, start, start + 1, [])
