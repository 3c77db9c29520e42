"""What makes the output folder stand alone: its Python package and its build files.

Only `opgen/ops.cmake` and the package's `__init__.py` depend on which ops there are.
"""

from collections.abc import Container

from opgen.emit.flags import COMMON_FLAGS, CUDA_FLAGS
from opgen.emit.kernels import source_path
from opgen.emit.python import function_names, module_name
from opgen.emit.text import template
from opgen.emit.tree import PACKAGE, PHI, Built

_DEVICES = ("cpu", "gpu")


def _declaration(built: Built, files: Container[str]) -> str:
    """An op's line of CMake. Its names are letters, digits and underscores, so none needs escaping."""
    cores = [op.name for op in built.chain if f"opgen/cores/{op.name}.cc" in files]
    kernels = [
        op.kernel.func
        for op in built.chain
        if op.kernel and any(source_path(op, device, PHI) in files for device in _DEVICES)
    ]
    devices = [device for device in _DEVICES if source_path(built.op, device, PHI) in files]
    return " ".join([built.op.name, *(f'"{";".join(words)}"' for words in (devices, cores, kernels))])


def render(built: list[Built], files: Container[str]) -> dict[str, str]:
    built = sorted(built, key=lambda one: one.op.name)
    modules = {module_name(one.op): list(function_names(one.op)) for one in built}
    cuda_flags = [
        *CUDA_FLAGS,
        *(f"-Xcompiler={flag}" for flag in COMMON_FLAGS if not flag.startswith("-std")),
    ]
    return {
        "CMakeLists.txt": template("project/CMakeLists.txt", flags=COMMON_FLAGS, cuda_flags=cuda_flags),
        "pyproject.toml": template("project/pyproject.toml"),
        "opgen/paddle.cmake": template("project/paddle.cmake"),
        "opgen/ops.cmake": template("project/ops.cmake", ops=[_declaration(one, files) for one in built]),
        f"{PACKAGE}/__init__.py": template("python/package.py", modules=modules),
        f"{PACKAGE}/_library.py": template("project/library.py"),
        f"{PACKAGE}/py.typed": "",
        f"{PACKAGE}/ops/__init__.py": '"""A module for each op."""\n',
        f"{PACKAGE}/composite/__init__.py": '"""A composite rule for each op."""\n',
    }
