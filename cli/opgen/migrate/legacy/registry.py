"""Finds the registrations of operators and kernels in a set of files."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from opgen.cxx.classes import Class, find_class
from opgen.cxx.declarations import Declaration
from opgen.cxx.edits import Tokens, code, name_at
from opgen.cxx.macros import Macro, define
from opgen.cxx.project import SUFFIXES, Project, Scope
from opgen.cxx.tokens import SourceText, Token, spell
from opgen.migrate.legacy.spellings import PROVIDED_HEADERS
from opgen.migrate.report import Problem

# Optional libraries count as present. Otherwise an op that needs one would convert to its "not built" stub.
_ALWAYS = "__linux__ __GNUC__ PADDLE_WITH_DISTRIBUTE PADDLE_WITH_PSCORE PADDLE_WITH_GLOO PADDLE_WITH_BOX_PS"
# What else is defined when each backend is compiled, and the files beside a header that define its contents.
_CONFIGURATIONS = {
    "cpu": ("", (".cc", ".cpp")),
    "gpu": ("PADDLE_WITH_CUDA PADDLE_WITH_NCCL __NVCC__ __CUDACC__", (".cc", ".cpp", ".cu", ".cu.cc")),
    "xpu": ("PADDLE_WITH_XPU PADDLE_WITH_XPU_BKCL", (".cc", ".cpp")),
}
_CUDA_VERSIONS = (
    "CUDA_VERSION 12000",
    "CUDNN_VERSION 8900",
    "NCCL_VERSION_CODE 21800",
    "__CUDA_ARCH__ 800",
    "CUDNN_VERSION_MIN(major, minor, patch) 1",
)
_DEVICES = {"CPU": "cpu", "CUDA": "gpu", "GPU": "gpu", "XPU": "xpu"}
_KERNEL_MACRO = re.compile(r"REGISTER_OP_([A-Z]+)_KERNEL(_FUNCTOR)?")
_OPERATOR_MACROS = ("REGISTER_OPERATOR", "REGISTER_OP_WITHOUT_GRADIENT")
_CUSTOM_MACROS = ("PD_BUILD_OP", "PD_BUILD_GRAD_OP", "PD_BUILD_DOUBLE_GRAD_OP")
_TEST_FILE = re.compile(r"test_.*|.*_(test|tester|benchmark)\..*")
# Files for these devices are not parsed. Their kernels are only named, to say that they are left out.
_OTHER_LIBRARY = re.compile(r"REGISTER_OP_(NPU|MLU|IPU)_KERNEL\(\s*(\w+)")


@dataclass(frozen=True)
class Registration:
    """A macro call, with the place from which its names are looked up."""

    call: Declaration
    scope: Scope

    @property
    def at(self) -> Token:
        return self.call.at

    def find_class(self, tokens: Tokens) -> Class | None:
        return find_class(tokens, self.scope, self.call.namespace) if tokens else None


@dataclass
class Registered:
    """All that is registered under one name."""

    operator: Registration | None = None
    kernels: dict[str, list[tuple[Registration, Tokens]]] = field(default_factory=dict)  # by backend
    other_libraries: set[str] = field(default_factory=set)
    custom: dict[str, dict[str, Registration]] = field(default_factory=dict)  # by macro, then backend

    @property
    def classes(self) -> list[Class]:
        """Those of the operator's classes that the sources define."""
        if self.operator is None:
            return []
        return list(filter(None, map(self.operator.find_class, self.operator.call.parameters[1:])))

    @property
    def written_names(self) -> list[str]:
        return [name_at(tokens).name for tokens in self.operator.call.parameters[1:]] if self.operator else []

    def deriving(self, *bases: str) -> Class | None:
        return next((cls for cls in self.classes if not cls.outside_bases.keys().isdisjoint(bases)), None)


def is_test(path: Path) -> bool:
    return bool(_TEST_FILE.fullmatch(path.name))


def _locate(include: str, folder: Path) -> Path | None:
    _, marker, inside = include.rpartition("operators/")
    if not include.endswith(SUFFIXES) or inside in PROVIDED_HEADERS or Path(include).is_absolute():
        return None
    if include.startswith("paddle/") and not marker:
        return None
    # Paddle's includes start at the root of its tree, which need not have come along.
    folders = [folder, *folder.absolute().parents] if marker else [folder]
    candidates = [root / inside for root in sorted(folders, key=lambda root: root.name != "operators")]
    return next((path for path in [*candidates, folder / Path(include).name] if path.is_file()), None)


def _expands(macro: Macro) -> bool:
    return macro.directive.source.name != "<text>"  # the configuration's own stay for the compiler


def _project(backend: str) -> Project:
    flags, suffixes = _CONFIGURATIONS[backend]
    macros = define(
        *(f"{flag} 1" for flag in f"{_ALWAYS} {flags}".split()), *(_CUDA_VERSIONS * (backend == "gpu"))
    )
    locate = cache(_locate)
    return Project(macros, lambda include, path: locate(include, path.parent), suffixes, _expands)


class Registry:
    def __init__(self) -> None:
        self.projects = {backend: _project(backend) for backend in _CONFIGURATIONS}
        self.ops: dict[str, Registered] = defaultdict(Registered)
        self.problems: list[Problem] = []

    def read(self, path: Path) -> None:
        """Reads one source file for each backend that it may register something for."""
        text = SourceText.read(path).text
        for library, name in _OTHER_LIBRARY.findall(text):
            self.ops[name].other_libraries.add(library)
        is_cuda = ".cu" in path.suffixes
        wanted = {
            "cpu": not is_cuda and (not _OTHER_LIBRARY.search(text) or "REGISTER_OPERATOR" in text),
            "gpu": is_cuda or bool(re.search("CUDA|GPU|PD_BUILD_OP", text)),
            "xpu": "XPU" in text,
        }
        for backend, project in self.projects.items():
            if wanted[backend]:
                unit = project.unit(path)
                project.sources.append(unit)
                scope = project.scope(unit)
                errors = [included.error for included in scope.units if included.error]
                self.problems += [Problem(error.span, error.reason) for error in errors]
                for call in unit.declarations:
                    if call.kind == "macro call" and call.parameters:
                        self._register(Registration(call, scope), backend)

    def _register(self, registration: Registration, backend: str) -> None:
        macro = registration.call.name
        first, *rest = registration.call.parameters
        name = spell(first)
        device, kernels = "", rest
        if not re.fullmatch(r"\w+", name, re.ASCII):
            if macro in _OPERATOR_MACROS + _CUSTOM_MACROS:
                self.problems.append(Problem(registration.at.span, f"`{name[:60]}` is not the name of an op"))
            return
        if macro in _OPERATOR_MACROS:
            known = self.ops[name].operator
            if known is None or (backend == "cpu" and known.scope.project is not registration.scope.project):
                self.ops[name].operator = registration
            elif known.at.span != registration.at.span and known.scope.project is registration.scope.project:
                reason = f"`{name}` was already registered at {known.at.span.file}:{known.at.span.line}"
                self.problems.append(Problem(registration.at.span, reason))
        elif macro in _CUSTOM_MACROS:
            self.ops[name].custom.setdefault(macro, {}).setdefault(backend, registration)
        elif match := _KERNEL_MACRO.fullmatch(macro):
            device = match[1]
            if match[2]:  # pairs of a dtype and a functor
                pairs = zip(rest[::2], rest[1::2], strict=False)
                kernels = [code("OpKernelFunctor<_0, _1>", registration.at, *pair) for pair in pairs]
        elif macro.startswith("REGISTER_OP_KERNEL") and rest:
            device, kernels = spell(rest[0]), rest[2:]
        elif macro == "PD_REGISTER_STRUCT_KERNEL" and len(rest) > 3:
            device = spell(rest[0])
            kernels = [code(f"_0<_1, phi::{device}Context>", registration.at, rest[2], t) for t in rest[3:]]
        if _DEVICES.get(device) == backend and any(kernels):
            self.ops[name].kernels.setdefault(backend, []).extend((registration, k) for k in kernels if k)
        elif device and device not in _DEVICES:
            self.ops[name].other_libraries.add(device)
