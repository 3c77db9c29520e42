"""Small changes to a spec's text that leave every other byte as it is."""

import re
from collections import Counter
from functools import cached_property
from itertools import accumulate
from typing import Any

from yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from opgen.spec.yamlfile import YamlFile, merged_items

Splice = tuple[int, int, str]  # replace the text between two offsets


def pair(node: Node | None, key: str) -> tuple[Any, Any]:
    """The key and value nodes, or two Nones."""
    items = merged_items(node) if isinstance(node, MappingNode) else []
    return next((item for item in reversed(items) if item[0].value == key), (None, None))


class Editor:
    def __init__(self, file: YamlFile) -> None:
        self.file = file
        self.text = "".join(file.lines)
        self.newline = "\r\n" if "\r\n" in self.text else "\n"
        self._starts = [0, *accumulate(map(len, file.lines))]

    def start(self, node: Node) -> int:
        return int(self._starts[node.start_mark.line] + node.start_mark.column)

    def end(self, node: Node) -> int:
        return int(self._starts[node.end_mark.line] + node.end_mark.column)

    def applied(self, splices: list[Splice]) -> bytes:
        """The file with the changes, in its own encoding."""
        text = self.text
        for start, end, new in sorted(splices, reverse=True):
            text = text[:start] + new + text[end:]
        mark = "\ufeff" if self.file.reader.buffer.startswith("\ufeff") else ""
        return (mark + text).encode(str(self.file.reader.encoding))

    @cached_property
    def _uses(self) -> Counter[int]:
        uses: Counter[int] = Counter()
        waiting = [self.file.root]
        while waiting:
            node = waiting.pop()
            uses[id(node)] += 1
            if isinstance(node, SequenceNode):
                waiting += node.value
            elif isinstance(node, MappingNode):
                waiting += [value for _, value in node.value]
        return uses

    def is_shared(self, node: Node) -> bool:
        """Whether an alias makes a change here count elsewhere too."""
        return self._uses[id(node)] > 1

    def _line(self, node: Node) -> tuple[int, int]:
        """Where the node's line starts, and where it ends, before the line break."""
        start = self._starts[node.start_mark.line]
        return start, start + len(self.file.lines[node.start_mark.line].rstrip("\r\n"))

    def insert_item(self, node: SequenceNode, index: int, word: str) -> Splice:
        last = index == len(node.value)
        item = node.value[index - last]
        if node.flow_style:
            return (
                (self.end(item), self.end(item), f", {word}")
                if last
                else (self.start(item), self.start(item), f"{word}, ")
            )
        start, end = self._line(item)
        line = self.text[start : self.start(item)] + word
        return (end, end, self.newline + line) if last else (start, start, line + self.newline)

    def remove_item(self, node: SequenceNode, index: int) -> Splice:
        item = node.value[index]
        start, end = self.start(item), self.end(item)
        line_start, line_end = self._line(item)
        if not node.flow_style:
            if rest := self.text[end:line_end].strip():  # a comment stays
                return self.text.index("-", line_start), line_end, rest
            return line_start - len(self.newline), line_end, ""
        before = re.search(r",[ \t]*\Z", self.text[line_start:start])
        after = re.match(r"\s*,[ \t]*", self.text[end:])
        if before and (not after or index == len(node.value) - 1):
            return line_start + before.start(), end, ""
        return start, end + (after.end() if after else 0), ""

    def _pair_text(self, node: MappingNode, text: str) -> str:
        return text + (", " if node.flow_style else self.newline + " " * node.value[0][0].start_mark.column)

    def insert_pair(self, node: MappingNode, text: str) -> Splice:
        """Makes `text`, a key and its value, the mapping's first pair."""
        if not node.value:
            return self.end(node) - 1, self.end(node) - 1, text
        start = self.start(node.value[0][0])
        return start, start, self._pair_text(node, text)

    def remove_pair(self, node: MappingNode, text: str) -> Splice | None:
        """Undoes `insert_pair`. None unless the mapping starts with just what that would have put there."""
        start, inserted = self.start(node.value[0][0]), self._pair_text(node, text)
        if len(node.value) > 1 and self.text.startswith(inserted, start):
            return start, start + len(inserted), ""
        return None

    def as_list(self, node: ScalarNode) -> Splice:
        """Turns `a, b` into `[a, b]`."""
        return self.start(node), self.end(node), f"[{node.value.strip()}]"
