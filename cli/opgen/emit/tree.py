"""The layout of the output folder."""

import zlib
from collections.abc import Iterator, Mapping, MutableMapping
from importlib.resources import files as package_files
from pathlib import Path
from typing import NamedTuple

from opgen.diagnostics import SpecError
from opgen.emit import imported, infermeta, kernels, names, op_yaml
from opgen.graph.analyse import Entry, too_large
from opgen.graph.node import TooLarge
from opgen.spec.model import Backend, Op

PHI = "paddle/phi"
PACKAGE = "python/opgen_ops"


def core_header(op: Op) -> str:
    return f"opgen/cores/{op.name}.h"


def rule_header(op: Op) -> str:
    return f"paddle/fluid/primitive/composite/{op.name}.h"


def cpp_runtime(folder: str = "runtime") -> dict[str, str]:
    home = Path(str(package_files("opgen_templates")), folder)
    paths = sorted(path for path in home.rglob("*") if path.suffix in (".h", ".cc", ".cu"))
    return {
        f"opgen/{folder}/{path.relative_to(home).as_posix()}": path.read_text(encoding="utf-8")
        for path in paths
    }


def python_runtime() -> dict[str, str]:
    paths = sorted(Path(str(package_files("opgen.runtime"))).glob("*.py"))
    return {f"{PACKAGE}/runtime/{path.name}": path.read_text(encoding="utf-8") for path in paths}


def usable_backends(entry: Entry) -> list[Backend]:
    """Those for which there is a kernel to compile."""
    if entry.op.unfinished:
        return []
    return [b for b in entry.op.backends if b.dtypes and not b.unfinished and (b.source or entry.formula)]


def runnable(entry: Entry, formulas_only: bool = False) -> list[Entry]:
    """An op and as many of its gradients as can be called."""
    from opgen.emit.python import is_linked

    chain: list[Entry] = []
    for link in entry.chain():
        has_code = usable_backends(link) and link.op.infer_meta and (link.formula or not formulas_only)
        if not has_code or len(chain) == 3 or (link.op.forward and not (chain and is_linked(link.op))):
            break
        chain.append(link)
    return chain


class Built(NamedTuple):
    """An op that can be called, with its chain of gradients for dlpack and for Paddle."""

    op: Op
    formulas: list[Op]
    chain: list[Op]


class Files(MutableMapping[str, str]):
    """Text by its path. It is kept compressed, since thousands of ops come to a gigabyte."""

    def __init__(self) -> None:
        self._packed: dict[str, bytes] = {}

    def __getitem__(self, path: str) -> str:
        return zlib.decompress(self._packed[path]).decode()

    def __setitem__(self, path: str, text: str) -> None:
        self._packed[path] = zlib.compress(text.encode(errors="replace"), 1)

    def __delitem__(self, path: str) -> None:
        del self._packed[path]

    def __contains__(self, path: object) -> bool:
        return path in self._packed

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed)

    def __len__(self) -> int:
        return len(self._packed)


class Tree:
    """Gathers the files of some ops. In a build, phi's files go to a folder that hides none of Paddle's."""

    def __init__(self, folder: str = PHI) -> None:
        self.folder = folder
        self.files = Files()
        self.built: list[Built] = []
        self._declarations: dict[str, dict[kernels.Declaration, None]] = {}
        self._functions: list[infermeta.Function] = []
        self._yaml: dict[str, list[tuple[str, str]]] = {}
        self._ops: list[Op] = []
        self._owners: dict[str, Op] = {}

    def add(self, entry: Entry) -> None:
        op = entry.op
        for link in entry.chain() if op.kind != "declared" else ():
            if found := names.check_arguments(link.op):
                raise SpecError([found])
        try:
            self._add(entry)
        except (TooLarge, RecursionError, MemoryError) as error:
            raise SpecError([too_large(op, error)]) from None

    def _put(self, files: Mapping[str, str], op: Op) -> None:
        for path, text in files.items():
            # Some file systems ignore the case of letters.
            other = self._owners.setdefault(path.lower(), op)
            if other is op:
                self.files[path] = text
            elif self.files.get(path) != text and not op.kind == other.kind == "declared":
                message = f"`{op.name}` and `{other.name}` would both write {path}"
                raise SpecError([names.clash(op, op, message, other)])

    def _add(self, entry: Entry) -> None:
        functions: dict[str, infermeta.Function] = {}
        for link in entry.chain():
            op = link.op
            self._ops.append(op)
            self._yaml.setdefault("backward" if op.forward else "ops", []).append(
                (op.name, op_yaml.entry_text(link))
            )
            if function := infermeta.function(link, self.folder):
                self._functions.append(functions.setdefault(op.name, function))
            if op.kernel is None or op.unfinished or any(backend.variants for backend in op.backends):
                continue
            self._declarations.setdefault(kernels.header_path(op, self.folder), {}).update(
                dict.fromkeys(kernels.declarations(op))
            )
            for backend in op.backends:
                if backend.dtypes and not backend.unfinished:
                    self._put(
                        kernels.definition(
                            link, backend, core_header(entry.op), self.folder, self.folder != PHI
                        ),
                        op,
                    )
        if entry.op.kind != "declared" and not entry.op.forward:
            self._add_code(entry, functions)

    def _add_code(self, entry: Entry, functions: dict[str, infermeta.Function]) -> None:
        from opgen.emit import bindings, composite, core, python

        op = entry.op
        chain, formulas = runnable(entry), runnable(entry, formulas_only=True)
        files = core.render(entry)
        if chain:
            self.built.append(Built(op, [link.op for link in formulas], [link.op for link in chain]))
            files[f"{PACKAGE}/ops/{python.module_name(op)}.py"] = python.module(chain)
            files[f"bindings/paddle/{op.name}.cc"] = bindings.paddle(
                chain, [functions[link.op.name] for link in chain], self.folder
            )
        if formulas:
            files[f"bindings/dlpack/{op.name}.cc"] = bindings.dlpack(formulas, core_header(op))
        if entry.formula:
            files[rule_header(op)] = composite.cpp_rule(entry.formula)
            files[f"{PACKAGE}/composite/{python.module_name(op)}.py"] = composite.python_rule(entry.formula)
        self._put(files, op)

    def finish(self) -> Files:
        files = self.files
        for path, members in self._declarations.items():
            files[path] = kernels.header(list(members))
        files.update(infermeta.render(self._functions, self.folder, self.folder != PHI))
        for name, entries in self._yaml.items():
            files[f"{self.folder}/ops/yaml/{name}.yaml"] = "".join(f"\n{text}" for _, text in sorted(entries))
        if any(backend.name == "xpu" for op in self._ops for backend in op.backends):
            files[f"{self.folder}/backends/xpu/xpu_op_list.inc"] = kernels.xpu_op_list(self._ops)
        files.update(imported.render(self._ops, self.folder))
        return files

    def whole(self) -> Files:
        """The ops' own files, with the runtime and all else that lets them stand alone."""
        files = self.finish()
        if self.built:
            from opgen.emit import project

            files.update(cpp_runtime() | python_runtime() | project.render(self.built, files))
            if any(op.sources for op in self._ops):
                files.update(cpp_runtime("source_include"))
        return files
