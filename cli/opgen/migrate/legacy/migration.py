"""Migrates the legacy operators of a set of files."""

from collections.abc import Callable, Iterable
from pathlib import Path

from opgen.diagnostics import Span
from opgen.migrate.legacy.custom_ops import convert_custom_op, read_custom_interface
from opgen.migrate.legacy.model import Entry
from opgen.migrate.legacy.operators import convert_operator, read_interface
from opgen.migrate.legacy.registry import Registry
from opgen.migrate.legacy.specs import Conversion, assemble, attempt
from opgen.migrate.names import Renames, snake_case, unused_name
from opgen.migrate.report import Migrated, Problem


class LegacyOps:
    def __init__(self, files: Iterable[Path], renames: dict[str, Renames]) -> None:
        self._registry = registry = Registry()
        for path in files:
            with attempt(registry.problems, Span(str(path))):
                registry.read(path)
        self._interfaces: dict[str, Entry] = {}
        taken: set[str] = set()
        # An op that op_compat.yaml renames has the first claim to its new name.
        for old in sorted(registry.ops, key=lambda old: (old not in renames, old)):
            wanted = renames[old].name if old in renames else snake_case(old)
            name = unused_name(wanted, taken, "legacy")
            read = read_custom_interface if registry.ops[old].custom else read_interface
            if entry := read(name, old, registry.ops[old], renames.get(old)):
                self._interfaces[old] = entry
                taken |= {name, f"{name}_grad"}

    @property
    def names(self) -> dict[str, str]:
        """Today's name of each op, by its legacy name."""
        return {old: self._interfaces[old].name for old in sorted(self._interfaces)}

    @property
    def problems(self) -> list[Problem]:
        """Those that belong to a file and not to an op."""
        return list(dict.fromkeys(self._registry.problems))

    def migrate(self, legacy_name: str, where: Callable[[Problem], str]) -> Migrated:
        entry, registered = self._interfaces[legacy_name], self._registry.ops[legacy_name]
        with attempt(entry.problems, entry.at.span):
            if registered.custom:
                return assemble(convert_custom_op(entry, registered), where)
            return assemble(convert_operator(entry, self._registry, self._interfaces), where)
        return assemble([Conversion(entry)], where)
