"""Finds spec files and turns them into a `SpecSet`."""

import gc
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from yaml.nodes import SequenceNode

from opgen.diagnostics import Diagnostic, OpgenError, SpecError
from opgen.spec.entry import Entry, read_entry
from opgen.spec.link import Linker
from opgen.spec.model import SpecSet
from opgen.spec.reader import Reader
from opgen.spec.yamlfile import YamlFile, is_null

# Paddle keeps these beside its specs, in other formats.
_NOT_SPECS = (
    "op_compat",
    "op_version",
    "ops_exclude",
    "backward_exclude",
    "*ops*_extra",
    "tensor_operants",
    "python_api_info",
    "pd_op",
    "*.parsed",
)


@contextmanager
def no_collection() -> Iterator[None]:
    """Reading allocates many objects that all stay alive, so collecting meanwhile only costs time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def is_spec_name(stem: str) -> bool:
    return not any(fnmatch(stem, pattern) for pattern in _NOT_SPECS)


def spec_files(paths: Sequence[Path]) -> list[Path]:
    """The paths in their order, with each folder's YAML files sorted. Hidden ones are passed over."""
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise OpgenError(
                f"{path} does not exist; name a spec file or folder, or start one with `opgen new`"
            )
        files = [] if path.is_dir() else [path]
        for folder, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            specs = [
                n for n in sorted(names) if n.lower().endswith((".yaml", ".yml")) and not n.startswith(".")
            ]
            files += filter(Path.is_file, (Path(folder, name) for name in specs))
        for file in files:
            if is_spec_name(file.stem):
                found.setdefault(file.resolve(), file)
    return list(found.values())


def load_specs(paths: Sequence[Path]) -> SpecSet:
    """Loads files and folders. Mistakes in them are the result's diagnostics, not exceptions."""
    return load_files((path, None) for path in spec_files(paths))


def load_files(files: Iterable[tuple[Path, bytes | None]]) -> SpecSet:
    """As `load_specs`, for single files. Bytes, where given, stand in for what is on disk."""
    entries: list[Entry] = []
    errors: list[Diagnostic] = []
    paths = []
    unread = False
    with no_collection():
        for path, data in files:
            paths.append(path)
            try:
                entries += _read_file(YamlFile(path, data), errors)
            except SpecError as error:
                errors += error.diagnostics
                unread = True
        linker = Linker(entries)
        linker.link()
    order = {str(path): index for index, path in enumerate(paths)}
    found = sorted(dict.fromkeys(errors + linker.errors), key=lambda d: (order[d.span.file], d.span))
    return SpecSet(
        tuple(entry.op for entry in entries if entry.op),
        tuple(found),
        linker.backward_of,
        tuple(paths),
        frozenset(entry.name for entry in entries if entry.op is None),
        unread or any(entry.op is None for entry in entries),
    )


def _read_file(file: YamlFile, errors: list[Diagnostic]) -> list[Entry]:
    if file.root is None or is_null(file.root):
        return []
    if not isinstance(file.root, SequenceNode):
        hint = "start each entry with `- op: NAME`, and indent its other keys by two spaces"
        raise SpecError([Diagnostic("wrong-shape", file.span(file.root), "a spec file must be a list", hint)])
    entries, before = [], len(errors)
    for node in file.root.value:
        reader = Reader(file, len(errors) - before)
        entry = read_entry(reader, node)
        entries.append(entry)
        errors += [replace(error, op=entry.name or None) for error in reader.errors]
    return entries
