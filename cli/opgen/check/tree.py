"""A Paddle checkout: where its parts are, read once."""

import re
from functools import cached_property
from pathlib import Path

from opgen.check.compat import CompatEntry, read_compat
from opgen.check.composite import PythonRules
from opgen.check.registry import Registry
from opgen.cxx.codebase import Codebase, files_under
from opgen.cxx.outline import code_only
from opgen.diagnostics import Diagnostic, OpgenError, SpecError
from opgen.spec.load import load_specs
from opgen.spec.model import Op

# Every place where the YAML has been since 2023.
YAML_FOLDERS = (
    "paddle/phi/ops/yaml",
    "paddle/phi/api/yaml",
    "paddle/fluid/pir/dialect/operator/ir",
    "paddle/fluid/ir/dialect",
)
CODE_FOLDERS = ("paddle/phi", "paddle/fluid/operators", "paddle/fluid/primitive")
RULE_FOLDERS = ("python/paddle/incubate/autograd", "python/paddle/decomposition")

_ALIAS = re.compile(r"\bPD_REGISTER_BASE_KERNEL_NAME\(\s*(\w+)\s*,\s*(\w+)\s*\)")
_FLUID_KERNEL = re.compile(r"\bREGISTER_OP_(\w*)KERNEL\w*\(\s*(\w+)\s*,\s*(\w*)")


class Tree:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.yaml_folders = [root / folder for folder in YAML_FOLDERS if (root / folder).is_dir()]
        if not self.yaml_folders:
            raise OpgenError(
                f"{root} is not a Paddle checkout: it has no {YAML_FOLDERS[0]} or {YAML_FOLDERS[1]}"
            )
        self.specs = load_specs(self.yaml_folders)
        self.code = Codebase(
            path for folder in CODE_FOLDERS for path in files_under(root / folder, skip=["tests"])
        )
        self.registry = Registry(self.specs.ops, self.code.registrations)
        self.compat: list[CompatEntry] = []
        self.errors: list[Diagnostic] = list(self.specs.diagnostics)
        for path in (folder / "op_compat.yaml" for folder in self.yaml_folders):
            try:
                self.compat += read_compat(path) if path.is_file() else []
            except SpecError as error:
                self.errors += error.diagnostics

    def in_phi(self, file: str) -> bool:
        return Path(file).is_relative_to(self.root / "paddle/phi")

    def is_mapped_by_hand(self, op: Op) -> bool:
        """A static-graph op with a `manual_signature` chooses its kernel and its arguments in C++."""
        path = Path(op.span.file)
        return op.name in self._by_hand and (path.name.startswith("static_") or "dialect" in path.parts[-4:])

    @cached_property
    def _by_hand(self) -> set[str]:
        return {name for entry in self.compat for name in entry.by_hand}

    @cached_property
    def _fluid_text(self) -> str:
        texts = (file.source.text for file in self.code.files.values())
        return "\n".join(
            code_only(text) for text in texts if "REGISTER_OP_" in text or "BASE_KERNEL_NAME" in text
        )

    @cached_property
    def aliases(self) -> set[tuple[str, str]]:
        """Each (phi name, fluid name) of an op or a kernel."""
        stated = {(new, old) for old, new in _ALIAS.findall(self._fluid_text)}
        return stated | {pair for entry in self.compat for pair in entry.ops}

    def fluid_kernels(self, device: str = "") -> set[str]:
        """The ops with a kernel of the kind from before phi, on any device or on one."""
        found = _FLUID_KERNEL.findall(self._fluid_text)
        return {name for macro, name, backend in found if device in macro or device in backend}

    @cached_property
    def python_rules(self) -> list[PythonRules]:
        return [
            PythonRules(path) for folder in RULE_FOLDERS for path in files_under(self.root / folder, (".py",))
        ]
