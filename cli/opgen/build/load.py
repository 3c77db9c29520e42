"""Loads built ops into this process."""

import ctypes
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from opgen.build.builder import Build, Built, build
from opgen.build.recipes import Options
from opgen.diagnostics import OpgenError, SpecError, suggest

_lock = threading.RLock()
os.register_at_fork(after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]
# Paddle cannot forget an op, so each is loaded once for the process.
_paddle_runtime: Any = None
_paddle_ops: dict[str, tuple[Built, dict[str, Any], Any]] = {}
_NO_UNLOADING = "Paddle has already loaded {}, and cannot unload an op; start a new process to use this one"


class Ops:
    """The loaded ops, as attributes. `replaced` and `left` say what `replace_builtin` did, and why."""

    def __init__(self, functions: dict[str, Callable[..., Any]], missing: dict[str, str]) -> None:
        self.replaced: dict[str, str] = {}
        self.left: dict[str, str] = {}
        self.__dict__.update(functions)
        self._names, self._missing = sorted(functions), missing

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._missing:
            raise AttributeError(f"`{name}` was not loaded: {self._missing[name]}")
        raise AttributeError(f"there is no op `{name}`; {suggest(name, self._names, 'ops')}")

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __repr__(self) -> str:
        return f"<opgen ops: {', '.join(self._names)}>"


def run_module(path: Path) -> dict[str, Any]:
    """A generated module. Its `..runtime` is opgen's own, which is what a generated package has a copy of."""
    names: dict[str, Any] = {
        "__name__": f"opgen.build.{path.stem.partition('-')[0]}",
        "__package__": "opgen.build",
        "__file__": str(path),
    }
    exec(compile(path.read_bytes(), path, "exec"), names)
    return names


def _functions(names: dict[str, Any]) -> dict[str, Callable[..., Any]]:
    return {name: value for name, value in names.items() if getattr(value, "__globals__", None) is names}


def load_dlpack(result: Build, built: Built, device: str) -> tuple[dict[str, Any], Any]:
    from opgen.runtime.dlpack_ops import Library

    names = run_module(result.folder / built.module)
    library = Library(str(result.folder / built.library), device)
    library.attach(names["operator"])
    return names, library


def _rule(path: Path, op: str) -> Any:
    return run_module(path)[f"{op}_decomp"]


def load_paddle(result: Build) -> dict[str, tuple[Built, dict[str, Any], Any]]:
    global _paddle_runtime
    from opgen.runtime import paddle_ops

    with _lock:
        if _paddle_runtime is None:
            _paddle_runtime = paddle_ops.Runtime(str(result.runtime))
        if Path(_paddle_runtime.path).name != result.runtime.name:
            raise OpgenError(_NO_UNLOADING.format("ops built in another way"))
        modules = [run_module(result.folder / built.module) for built in result.ops]
        for built, names in zip(result.ops, modules, strict=True):
            known = _paddle_ops.get(built.name)
            # A signature holds the defaults of a gradient's own attributes, which the library does not.
            own = built.library, repr(names["operator"].signature)
            if known and (known[0].library, repr(known[2].signature)) != own:
                raise OpgenError(_NO_UNLOADING.format(f"another `{built.name}`"))
        for built, names in zip(result.ops, modules, strict=True):
            for library in filter(None, (built.library, built.rule_library)):
                ctypes.CDLL(str(result.folder / library))
            known = _paddle_ops.get(built.name)
            op = _paddle_runtime.attach(names["operator"], known and known[2])
            op.rule = built.rule and cache(partial(_rule, result.folder / built.rule, built.name))
            _paddle_ops[built.name] = built, names, op
        _paddle_runtime.register()
        return {built.name: _paddle_ops[built.name] for built in result.ops}


def decompose(program: Any) -> list[str]:
    """Replaces the loaded ops in a Paddle PIR program with their composite rules, and lists those it did."""
    from opgen.runtime import paddle_decompose

    return paddle_decompose.decompose(program, _paddle_runtime.ops if _paddle_runtime else {})


def load(
    specs: str | PathLike[str] | Iterable[str | PathLike[str]] = "op_specs",
    target: str = "dlpack",
    device: str = "cpu",
    *,
    ops: Iterable[str] | None = None,
    arch: str | None = None,
    include_dirs: Iterable[str | PathLike[str]] = (),
    replace_builtin: bool = False,
) -> Ops:
    """Builds what is missing, and gives the ops as functions.

    `specs` are files or folders. `target` is "dlpack" (NumPy, PyTorch and CuPy) or "paddle". `device` is
    "cpu", "gpu" or, for Paddle, a custom device. `ops` limits the work to some ops. `include_dirs` are for
    `source` files. `replace_builtin` makes unchanged Paddle programs use these kernels.
    """
    if target not in ("dlpack", "paddle"):
        raise OpgenError(f"there is no target `{target}`; {suggest(target, ('dlpack', 'paddle'), 'targets')}")
    if target == "dlpack" and (device not in ("cpu", "gpu") or replace_builtin):
        raise OpgenError(
            f'{"replace_builtin" if replace_builtin else f"the device `{device}`"} needs target="paddle"'
        )
    paths = [Path(specs)] if isinstance(specs, str | PathLike) else [Path(path) for path in specs]
    options = Options(target, device, arch, tuple(Path(folder).absolute() for folder in include_dirs))
    if device == "gpu":
        from opgen.build.cuda import require_device

        require_device(target)
    from opgen.commands._progress import progress_bar

    with progress_bar("Compiling") as show:

        def progress(done: int, total: int) -> None:
            # Importing a framework takes as long as a compile, so the two go side by side.
            import_module(f"opgen.runtime.{target}_ops")
            show(done, total)

        result = build(paths, options, [ops] if isinstance(ops, str) else ops, progress=progress)
    failed = {failure.op or "": failure.message for failure in result.failures}
    if result.failures and (
        not result.ops or any(f.code != "unfinished" for f in result.failures) or ops is not None
    ):
        raise SpecError(result.failures)
    if target == "dlpack":
        modules = [load_dlpack(result, built, device)[0] for built in result.ops]
    else:
        modules = [names for _, names, _ in load_paddle(result).values()]
    functions = {name: function for names in modules for name, function in _functions(names).items()}
    loaded = Ops(functions, result.skipped | failed)
    if replace_builtin:
        from opgen.build.replace import replace_builtins

        with _lock:
            report = replace_builtins(result.ops)
        loaded.replaced, loaded.left = report.replaced, result.skipped | failed | report.left
    return loaded
