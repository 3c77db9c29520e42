"""The smallest edit that gives ops and their grads a dtype, or takes it away."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from opgen.diagnostics import OpgenError, SpecError, suggest
from opgen.spec.backends import canonical_backend
from opgen.spec.dtypes import DTYPES
from opgen.spec.edit import Editor, Splice, pair
from opgen.spec.load import load_files
from opgen.spec.model import Op, SpecSet
from opgen.spec.yamlfile import YamlFile, is_null

Support = dict[str, tuple[str, ...]]  # dtypes by backend
# With one of these, an entry's text may not be what was loaded from it.
_UNSAFE = (
    "unknown-key",
    "duplicate-key",
    "duplicate-name",
    "wrong-shape",
    "invalid-name",
    "unknown-dtype",
    "unknown-backend",
)
_RANK = {dtype: index for index, dtype in enumerate(DTYPES)}


def _support(op: Op) -> Support:
    return {backend.name: backend.dtypes for backend in op.backends}


def _place(dtypes: Sequence[str], dtype: str) -> int:
    """Before the first wider dtype."""
    return next(
        (i for i, other in enumerate(dtypes) if _RANK.get(other.lower(), 0) > _RANK[dtype]), len(dtypes)
    )


def _with_grads(specs: SpecSet, name: str) -> list[Op]:
    found = [op for op in specs.ops if op.name == name]
    if name in specs.rejected or (not found and specs.incomplete):
        raise SpecError(specs.diagnostics)
    if not found:
        raise OpgenError(f"there is no op `{name}`; {suggest(name, {op.name for op in specs.ops}, 'ops')}")
    if not found[0].backends:
        raise OpgenError(f"{found[0].span}: `{name}` has no dtypes; start with `dtypes` under its `kernel`")
    chain = found[:1]
    while (grad := specs.backward_of(chain[-1])) and grad not in chain:
        chain.append(grad)
    return chain


class DtypeChange:
    """Works on copies of the files' bytes. `changed` holds the result once `apply` has returned."""

    def __init__(self, specs: SpecSet, names: Sequence[str], backends: Sequence[str]) -> None:
        self.backends = [canonical_backend(name) for name in backends]
        chains = [_with_grads(specs, name) for name in names]
        for op, *_ in chains:
            for name in self.backends:
                if name not in _support(op):
                    known = ", ".join(_support(op))
                    raise OpgenError(f"{op.span}: `{op.name}` has no backend `{name}`, only {known}")
        self.names = list(dict.fromkeys(op.name for chain in chains for op in chain if op.backends))
        self.forward_of = {grad.name: op.name for op in specs.ops if (grad := specs.backward_of(op))}
        # What an entry inherits comes from its forward op's file.
        needed = {op.name for chain in chains for op in chain}
        while more := {self.forward_of[name] for name in needed if name in self.forward_of} - needed:
            needed |= more
        files = {op.span.file for op in specs.ops if op.name in needed}
        self.before = {path: path.read_bytes() for path in specs.files if str(path) in files}
        self.data = dict(self.before)
        self.specs = load_files(self.data.items())
        broken = [found for found in self.specs.diagnostics if found.op in needed and found.code in _UNSAFE]
        if broken:
            raise SpecError(broken)

    @property
    def changed(self) -> dict[Path, bytes]:
        return {path: data for path, data in self.data.items() if data != self.before[path]}

    def _op(self, name: str) -> Op:
        found = next((op for op in self.specs.ops if op.name == name), None)
        if found is None:
            raise SpecError(self.specs.diagnostics)
        return found

    def apply(self, dtype: str, adding: bool) -> list[tuple[str, list[str]]]:
        """Returns each op that changed, with the backends on which it did."""
        expected = {op.name: {b.name: set(b.dtypes) for b in op.backends} for op in reversed(self.specs.ops)}
        done = []
        for name in self.names:
            wanted = [
                b
                for b, has in expected[name].items()
                if (dtype in has) != adding and b in (self.backends or [b])
            ]
            for backend in wanted:
                expected[name][backend] ^= {dtype}
                if not expected[name][backend]:
                    span = self._op(name).span
                    raise OpgenError(f"{span}: `{dtype}` is the last dtype of `{name}` on {backend}")
            done += [(name, wanted)] if wanted else []
        for name, wanted in done:
            self._edit(name, dtype, adding, wanted)
        for name in expected:
            op = self._op(name)
            if {backend: set(dtypes) for backend, dtypes in _support(op).items()} != expected[name]:
                raise OpgenError(
                    f"{op.span}: `{name}` shares its settings with another entry, "
                    "so it cannot be changed alone; edit it by hand"
                )
        return done

    def _edit(self, name: str, dtype: str, adding: bool, wanted: list[str]) -> None:
        """One small step at a time, each on freshly read text."""
        for _ in range(4 * len(wanted) + 8):  # `apply` notices if that was not enough
            op = self._op(name)
            path = Path(op.span.file)
            forward = self.forward_of.get(name)
            entry = _Entry(
                Editor(YamlFile(path, self.data[path])), op, _support(self._op(forward)) if forward else {}
            )
            pending = [backend for backend in wanted if (dtype in _support(op).get(backend, ())) != adding]
            steps = entry.steps(dtype, adding, pending) if pending else entry.tidy(() if adding else wanted)
            if not (splices := next(steps, None)):
                return
            self.data[path] = entry.editor.applied(splices)
            self.specs = load_files(self.data.items())


class _Entry:
    """An entry's nodes."""

    def __init__(self, editor: Editor, op: Op, inherited: Support) -> None:
        self.editor, self.op, self.inherited = editor, op, inherited
        assert editor.file.root
        names = (
            (node, pair(node, key)[1]) for node in editor.file.root.value for key in ("op", "backward_op")
        )
        entry = next(node for node, name in names if name and editor.file.span(name) == op.span)
        self.kernel = pair(entry, "kernel")[1]
        self.shared = pair(self.kernel, "dtypes")[1]
        self.backends = pair(self.kernel, "backends")[1]
        self.stated: dict[str, tuple[ScalarNode, Any]] = {}  # the value is None for a list's plain item
        for item in self.backends.value if isinstance(self.backends, SequenceNode) else [self.backends]:
            pairs = item.value if isinstance(item, MappingNode) else [(item, None)] if item else []
            self.stated |= {canonical_backend(key.value): (key, value) for key, value in pairs}

    def _own_lists(self, backend: str) -> list[Any]:
        value = self.stated.get(backend, (None, None))[1]
        settings = value.value if isinstance(value, SequenceNode) else [value]
        return [dtypes for item in settings if (dtypes := pair(item, "dtypes")[1]) and not is_null(dtypes)]

    def _change(self, node: Node, dtype: str, adding: bool) -> list[Splice]:
        if isinstance(node, ScalarNode):
            return [self.editor.as_list(node)]
        assert isinstance(node, SequenceNode)
        words = [item.value.lower() for item in node.value]
        if adding:
            return [self.editor.insert_item(node, _place(words, dtype), dtype)] if words else []
        return [self.editor.remove_item(node, words.index(dtype))] if dtype in words else []

    def steps(self, dtype: str, adding: bool, pending: list[str]) -> Iterator[list[Splice]]:
        if isinstance(self.backends, ScalarNode) and not is_null(self.backends) and len(self.op.backends) > 1:
            yield [self.editor.as_list(self.backends)]
        for backend in pending:
            lists = self._own_lists(backend)
            variants = [variant for b in self.op.backends if b.name == backend for variant in b.variants]
            if adding and len(variants) == len(lists) > 1:  # the plain kernel, in each of its `#if` branches
                kinds = [(variant.func, variant.register_as, variant.layout) for variant in variants]
                lists = [node for node, kind in zip(lists, kinds, strict=True) if kind == kinds[0]]
            if splices := [splice for node in lists for splice in self._change(node, dtype, adding)]:
                yield splices
        inheriting = {backend.name for backend in self.op.backends if not self._own_lists(backend.name)}
        if self.shared and inheriting <= set(pending) and not self.editor.is_shared(self.shared):
            yield self._change(self.shared, dtype, adding)
        dtypes = [other for other in _support(self.op).get(pending[0], ()) if other != dtype]
        if adding:
            dtypes.insert(_place(dtypes, dtype), dtype)
        if isinstance(self.kernel, MappingNode) and pending[0] in inheriting:
            yield self._override(pending[0], _setting(dtypes))

    def _override(self, backend: str, setting: str) -> list[Splice]:
        editor, backends = self.editor, self.backends
        if backends is None:
            return [editor.insert_pair(self.kernel, f"backends: {{{backend}: {{{setting}}}}}")]
        if isinstance(backends, ScalarNode):
            return [editor.as_list(backends)]
        if backend not in self.stated:  # one that a backward entry inherits
            text = f"{backend}: {{{setting}}}"
            listed = isinstance(backends, SequenceNode)
            return [editor.insert_item(backends, 0, text) if listed else editor.insert_pair(backends, text)]
        key, value = self.stated[backend]
        if isinstance(value, MappingNode):
            return [editor.insert_pair(value, setting)]
        if value is not None and value.value:  # `null` or `~`
            return [(editor.start(value), editor.end(value), f"{{{setting}}}")] if is_null(value) else []
        end = editor.end(key)
        if colon := _colon_after(editor, end):
            spare = editor.text[colon : colon + 2] in (" ,", " }")
            return [(colon, colon + spare, f" {{{setting}}}")]
        return [(end, end, f": {{{setting}}}"), *(self._brackets("{}") if self._is_flow_list() else [])]

    def _is_flow_list(self) -> bool:
        return isinstance(self.backends, SequenceNode) and bool(self.backends.flow_style)

    def _brackets(self, signs: str) -> list[Splice]:
        start, end = self.editor.start(self.backends), self.editor.end(self.backends)
        start = self.editor.text.index("[" if signs == "{}" else "{", start)  # past an anchor
        return [(start, start + 1, signs[0]), (end - 1, end, signs[1])]

    def tidy(self, backends: Sequence[str]) -> Iterator[list[Splice]]:
        """Takes out what `_override` put in, once it says no more than is inherited."""
        editor = self.editor
        for backend in backends:
            key, value = self.stated.get(backend, (None, None))
            dtypes = _support(self.op).get(backend, ())
            shared = (
                [item.value.lower() for item in self.shared.value]
                if isinstance(self.shared, SequenceNode)
                else None
            )
            if (
                not key
                or not isinstance(value, MappingNode)
                or list(dtypes) != (shared or list(self.inherited.get(backend, ())))
            ):
                continue
            setting = _setting(dtypes)
            whole = f"{backend}: {{{setting}}}"
            if (
                splice := editor.remove_pair(self.kernel, f"backends: {{{whole}}}")
                if len(self.stated) == 1
                else None
            ) or (splice := editor.remove_pair(value, setting)):
                yield [splice]
            elif editor.text[editor.start(value) : editor.end(value)] == f"{{{setting}}}":
                yield self._drop_value(key, value)

    def _drop_value(self, key: ScalarNode, value: MappingNode) -> list[Splice]:
        editor = self.editor
        others = [other for other, _ in self.stated.values() if other is not key]
        bare = [not _colon_after(editor, editor.end(other)) for other in others]
        is_flow_mapping = isinstance(self.backends, MappingNode) and self.backends.flow_style
        if isinstance(self.backends, SequenceNode) or (is_flow_mapping and (any(bare) or not others)):
            brackets = self._brackets("[]") if is_flow_mapping and all(bare) else []
            return [(editor.end(key), editor.end(value), ""), *brackets]
        # In braces, a colon needs a space after it.
        space = " " if is_flow_mapping and editor.text[editor.end(value)] != " " else ""
        return [(_colon_after(editor, editor.end(key)), editor.end(value), space)]


def _colon_after(editor: Editor, offset: int) -> int:
    """The offset past the colon that follows a key; 0 if there is none."""
    rest = editor.text[offset : offset + 80]
    return offset + rest.index(":") + 1 if rest.lstrip(" ").startswith(":") else 0


def _setting(dtypes: Sequence[str]) -> str:
    return f"dtypes: [{', '.join(dtypes)}]"
