"""Reads YAML nodes by the shapes in `keys`, and collects what is wrong instead of stopping."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from opgen.diagnostics import Diagnostic, Span, SpecError, nearest, suggest
from opgen.spec.dtypes import DTYPES, canonical_dtype, guess_dtype
from opgen.spec.keys import Key
from opgen.spec.model import Source, Text
from opgen.spec.signature import NAME
from opgen.spec.yamlfile import YamlFile, is_null, merged_items, plain_data

MAX_VALUE = 20_000  # characters
MAX_ERRORS = 2_000  # in one file

_LONG = ("doc", "compute", "unfinished")
_WORD = re.compile(r"[^,\s](?:[^,]*[^,\s])?")
_NAME = re.compile(NAME)
_QUALIFIED = re.compile(rf"(?:{NAME}::)*{NAME}")
_NODE_TYPES: dict[str, tuple[tuple[type[Node], ...], str]] = {
    "text": ((ScalarNode,), "text"),
    "flag": ((ScalarNode,), "`true` or `false`"),
    "words": ((ScalarNode, SequenceNode), "a list of names"),
    "texts": ((ScalarNode, SequenceNode), "a list of texts"),
    "dtypes": ((ScalarNode, SequenceNode), "a list of dtypes"),
    "renames": ((MappingNode,), "a mapping from names to names"),
    "mapping": ((MappingNode,), "a mapping"),
    "backends": ((ScalarNode, SequenceNode, MappingNode), "a list or a mapping"),
}

Fields = dict[str, Any]  # key -> node, of the type that the key's shape allows


class Reader:
    def __init__(self, file: YamlFile, earlier: int = 0) -> None:
        self.file = file
        self.earlier = earlier  # the mistakes in the entries before
        self.errors: list[Diagnostic] = []

    def error(self, code: str, span: Span, message: str, hint: str, *related: tuple[Span, str]) -> None:
        self.errors.append(Diagnostic(code, span, message, hint, related=related))
        if self.earlier + len(self.errors) > MAX_ERRORS:
            message = f"more than {MAX_ERRORS:,} mistakes; the rest of the file was not read"
            raise SpecError([*self.errors, Diagnostic("yaml-limit", span, message, "is this a spec file?")])

    def items(self, node: MappingNode) -> dict[str, tuple[ScalarNode, Node]]:
        """A mapping's pairs by key. Of a repeated key the last counts, as in Paddle."""
        found: dict[str, tuple[ScalarNode, Node]] = {}
        for key, value in merged_items(node):
            if not isinstance(key, ScalarNode):
                self.error("wrong-shape", self.file.span(key), "a key must be a name", "write `name: value`")
                continue
            if key.value in found:
                first = (self.file.span(found[key.value][0]), "first given here, and lost")
                message = f"`{key.value}` is given twice"
                self.error("duplicate-key", self.file.span(key), message, "join the two values", first)
            found[key.value] = key, value
        return found

    def fields(self, node: MappingNode | None, keys: dict[str, Key]) -> Fields:
        """The known keys that have a value. A misspelt key stands in for the one it resembles."""
        fields: Fields = {}
        if node is None:
            return fields
        items = self.items(node)
        for name, (key, value) in items.items():
            if name not in keys:
                self.error(
                    "unknown-key", self.file.span(key), f"unknown key `{name}`", suggest(name, keys, "keys")
                )
                name = nearest(name, keys) or ""
                if not name or name in items or not isinstance(value, _NODE_TYPES[keys[name].shape][0]):
                    continue
            if is_null(value):
                continue
            shape = keys[name].shape
            types, expected = _NODE_TYPES[shape]
            if isinstance(value, ScalarNode) and len(value.value) > MAX_VALUE and name not in _LONG:
                message = f"`{name}` is longer than {MAX_VALUE:,} characters"
                raise SpecError([Diagnostic("yaml-limit", self.file.span(value), message, "shorten it")])
            if isinstance(value, types) and (shape != "flag" or value.value.lower() in ("true", "false")):
                fields[name] = value
            else:
                message = f"`{name}` must be {expected}"
                self.error("wrong-shape", self.file.span(value), message, keys[name].doc)
        return fields

    def text(self, node: ScalarNode | None) -> Text | None:
        return self.file.text(node) if node else None

    def texts(self, node: Node | None) -> list[Text]:
        found = []
        for item in node.value if isinstance(node, SequenceNode) else [node] if node else []:
            if isinstance(item, ScalarNode):
                found.append(self.file.text(item))
            else:
                hint = "quote an item that holds `: ` or starts with a bracket"
                self.error("wrong-shape", self.file.span(item), "this item must be text", hint)
        return found

    def words(self, node: Node | None) -> list[Text]:
        if isinstance(node, ScalarNode):
            text = self.file.text(node)
            return [Text(word[0], text.at(word.start())) for word in _WORD.finditer(text.value)]
        return self.texts(node)

    def is_name(self, text: Text, qualified: bool = False) -> bool:
        if (_QUALIFIED if qualified else _NAME).fullmatch(text.value):
            return True
        hint = "use up to 128 ASCII letters, digits and `_`, and do not start with a digit"
        self.error("invalid-name", text.span, f"{text.value[:60]!r} is not a valid name", hint)
        return False

    def among(self, words: Iterable[Text], known: Collection[str], key: str, what: str) -> tuple[str, ...]:
        """The words that are known; the others are reported."""
        found = []
        for word in words:
            if word.value in known:
                found.append(word.value)
            else:
                message = f"`{key}` names `{word.value}`, which is not among the {what}"
                self.error("unknown-name", word.span, message, suggest(word.value, known, what))
        return tuple(found)

    def dtypes(self, node: Node | None) -> dict[str, Span] | None:
        if node is None:
            return None
        found: dict[str, Span] = {}
        for word in self.words(node):
            name = canonical_dtype(word.value)
            if name is None:
                name = guess_dtype(word.value)
                hint = suggest(name or word.value, DTYPES, "dtypes")
                self.error("unknown-dtype", word.span, f"unknown dtype `{word.value}`", hint)
            elif name in found:
                self.error("duplicate-name", word.span, f"`{name}` is listed twice", "remove one")
            if name:
                found.setdefault(name, word.span)
        return found

    def source(self, node: ScalarNode | None) -> Source | None:
        if node is None:
            return None
        name, span = node.value, self.file.span(node)
        folder = self.file.path.parent.resolve()
        try:
            path = (folder / name).resolve()
            if not path.is_relative_to(folder):
                message = f"`{name}` lies outside the spec's folder"
                self.error("source-path", span, message, "move the file beside the spec, or below it")
                return None
            if path.is_file():
                return Source(path, name, span)
        except (OSError, ValueError, RuntimeError):  # too long, a NUL, a loop of links
            pass
        beside = [entry.name for entry in folder.iterdir() if entry.suffix in (".cc", ".cpp", ".cu", ".h")]
        self.error("source-path", span, f"there is no file {name[:200]!r}", suggest(name, beside, "files"))
        return None


def paddle_data(node: MappingNode, keys: dict[str, Key], unsound: Collection[Span] = ()) -> dict[str, Any]:
    """The mapping as Paddle's generators would take it, less the values that hold an `unsound` place."""
    data = {}
    for key, value in merged_items(node):
        known = keys.get(key.value) if isinstance(key, ScalarNode) else None
        if known and not known.added:
            if known.keys and isinstance(value, MappingNode):
                data[key.value] = paddle_data(value, known.keys, unsound)
            elif not (unsound and any(_holds(value, span) for span in unsound)):
                data[key.value] = plain_data(value)
    return data


def _holds(node: Node, span: Span) -> bool:
    start, end = node.start_mark, node.end_mark
    return bool((start.line, start.column) <= (span.line - 1, span.column - 1) < (end.line, end.column))
