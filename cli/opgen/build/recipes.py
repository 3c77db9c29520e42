"""What is compiled and linked, for each target and device."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from opgen.build import toolchain
from opgen.build.cache import Cache, digest
from opgen.build.jobs import OUTPUT, SOURCE, Job, included
from opgen.emit import tree
from opgen.spec.model import Op

# Where phi's files go in a build, so that they hide none of Paddle's own headers.
PHI_FOLDER = "opgen/phi"


class Options(NamedTuple):
    target: str = "dlpack"
    device: str = "cpu"  # or gpu, or the name of a custom device
    arch: str | None = None
    include_dirs: tuple[Path, ...] = ()


class Recipes:
    def __init__(self, options: Options, cache: Cache) -> None:
        self.options, self.cache = options, cache
        self.cxx, self.launcher = toolchain.compiler(), toolchain.launcher()
        self.runtime_files = tree.cpp_runtime()
        self.flags = (*toolchain.COMMON_FLAGS, *toolchain.tuning_flags())
        self.in_paddle = options.target == "paddle"
        self.on_gpu = options.device == "gpu"
        if self.on_gpu:
            from opgen.build.cuda import Cuda

            self.cuda = Cuda(options.arch)

    @cached_property
    def identity(self) -> str:
        """Changes whenever any op's library would."""
        gpu = self.cuda.identity if self.on_gpu else None
        framework = toolchain.framework_identity(self.options.target)
        return digest(
            toolchain.identity(self.cxx),
            self.cxx,
            self.flags,
            framework,
            self.options,
            gpu,
            self.runtime_files,
        )

    def _headers(self, *folders: str) -> str:
        """An include folder in the cache, with the runtime's shared headers and those of some folders."""
        files = {
            name: text
            for name, text in self.runtime_files.items()
            if name.endswith(".h") and (name.count("/") == 2 or name.split("/")[2] in ("cpu", *folders))
        }
        home = f"include-{digest(files)}"
        for name, text in files.items():
            self.cache.put(f"{home}/{name}", text.encode())
        return f"-I{self.cache.folder / home}"

    @cached_property
    def _core_flags(self) -> tuple[str, ...]:
        return (*self.flags, self._headers())

    @cached_property
    def _gpu_headers(self) -> str:
        return self._headers("gpu", self.options.target)

    @cached_property
    def _binding_flags(self) -> tuple[str, ...]:
        if self.in_paddle:
            custom = ["-DPADDLE_WITH_CUSTOM_DEVICE"] * (self.options.device not in ("cpu", "gpu"))
            return (
                *self.flags,
                self._headers("paddle"),
                f"-isystem{toolchain.paddle_folder() / 'include'}",
                *custom,
            )
        if self.on_gpu:
            return (*self.flags, self._gpu_headers, "-DOPGEN_GPU", *self.cuda.host_flags)
        return (*self.flags, self._headers("dlpack"))

    def _compile(
        self,
        source: str,
        files: Mapping[str, str],
        flags: Sequence[str | Job],
        owner: str = "",
        extra: object = None,
    ) -> Job:
        command = (*self.cxx, "-I.", *flags, "-c", SOURCE, "-o", OUTPUT)
        framework = any(
            "-isystem" in flag for flag in flags if isinstance(flag, str)
        ) and toolchain.framework_identity(self.options.target)
        identity = digest(toolchain.identity(self.cxx), framework, extra)
        return Job(
            Path(source).stem, ".o", command, identity, source, included(source, files), self.launcher, owner
        )

    def _precompiled(self, headers: Sequence[str], flags: Sequence[str]) -> tuple[str | Job, ...]:
        """Flags that include some headers first. A launcher such as ccache is best without precompiling."""
        if self.launcher:
            return (*flags, *(word for header in headers for word in ("-include", header)))
        text = "".join(f'#include "{header}"\n' for header in headers)
        command = (*self.cxx, *flags, "-x", "c++-header", SOURCE, "-o", OUTPUT)
        identity = digest(
            toolchain.identity(self.cxx),
            self.in_paddle and "paddle" in text and toolchain.framework_identity("paddle"),
        )
        return (
            *flags,
            "-include",
            Job("headers", ".h.gch", command, identity, "headers.h", {"headers.h": text}),
        )

    def _link(self, stem: str, inputs: Sequence[str | Job], owner: str = "") -> Job:
        flags = (
            "-shared",
            "-Wl,-soname,<name>",
            "-Wl,-rpath,$ORIGIN",
            "-Wl,-Bsymbolic",
            *toolchain.words("OPGEN_CXXFLAGS"),
        )
        strict = ["-Wl,--no-undefined"] * (not any("-fsanitize" in flag for flag in flags))
        return Job(
            f"lib{stem}",
            ".so",
            (*self.cxx, *flags, *strict, "-o", OUTPUT, *inputs),
            toolchain.identity(self.cxx),
            owner=owner,
        )

    def _runtime_objects(self, folder: str, flags: Sequence[str | Job]) -> list[Job]:
        sources = [
            name
            for name in self.runtime_files
            if name.endswith(".cc") and name.rpartition("/")[0] == f"opgen/runtime{folder}"
        ]
        return [self._compile(name, {name: self.runtime_files[name]}, flags) for name in sources]

    @cached_property
    def core_runtime(self) -> Job:
        flags = (*self._core_flags, "-fopenmp")
        return self._link(
            "opgen",
            [*self._runtime_objects("", flags), *self._runtime_objects("/cpu", flags), "-fopenmp", "-lm"],
        )

    @cached_property
    def gpu_runtime(self) -> Job:
        sources = [
            name
            for name in self.runtime_files
            if name.startswith("opgen/runtime/gpu/") and not name.endswith(".h")
        ]
        objects = [
            self.cuda.compile(name, {name: self.runtime_files[name]}, (self._gpu_headers,))
            for name in sources
        ]
        return self._link("opgen_gpu", [*objects, self.core_runtime, *self.cuda.link_flags])

    @cached_property
    def _framework_libraries(self) -> tuple[str, ...]:
        if self.in_paddle:
            return (f"-L{toolchain.paddle_folder() / 'libs'}", "-lphi_core", "-lcommon")
        return (f"-L{toolchain.tvm_ffi_folder() / 'lib'}", "-ltvm_ffi")

    @cached_property
    def runtimes(self) -> list[Job]:
        """The libraries that every op's needs. The target's own comes first."""
        shared = [*([self.gpu_runtime] if self.on_gpu else []), self.core_runtime]
        if self.in_paddle:
            flags = [flag for flag in self._binding_flags if flag != "-DPADDLE_WITH_CUSTOM_DEVICE"]
            objects = self._runtime_objects("/paddle", (*flags, "-fopenmp"))
            return [
                self._link(
                    "opgen_paddle",
                    [*objects, self.core_runtime, *self._framework_libraries, "-fopenmp", "-ldl"],
                ),
                *shared,
            ]
        headers = [
            f"-isystem{toolchain.tvm_ffi_folder() / folder}"
            for folder in ("include", "3rdparty/dlpack/include")
        ]
        objects = self._runtime_objects("/dlpack", (*self._binding_flags, *headers, "-fopenmp"))
        return [
            self._link("opgen_dlpack", [*objects, *shared, *self._framework_libraries, "-fopenmp"]),
            *shared,
        ]

    def _cores(self, op: Op, files: Mapping[str, str], chain: Sequence[Op]) -> list[str | Job]:
        objects: list[str | Job] = []
        if self.in_paddle or not self.on_gpu:
            flags = self._precompiled(["opgen/runtime/device.h"], self._core_flags)
            sources = [name for link in chain if (name := f"opgen/cores/{link.name}.cc") in files]
            objects += [self._compile(source, files, flags, op.name) for source in sources]
        if self.on_gpu and (source := f"opgen/cores/{op.name}.cu") in files:
            objects += [
                self.cuda.compile(source, files, (self._gpu_headers,), op.name),
                *self.cuda.link_flags,
            ]
        return objects

    def dlpack_library(self, op: Op, files: Mapping[str, str], chain: Sequence[Op]) -> Job:
        flags = self._precompiled(["opgen/runtime/dlpack/binding.h"], (*self._binding_flags, "-O1"))
        binding = self._compile(f"bindings/dlpack/{op.name}.cc", files, flags, op.name)
        return self._link(op.name, [binding, *self._cores(op, files, chain), *self.runtimes, "-lm"], op.name)

    def _phi_flags(self, by_hand: bool, gpu: bool = False) -> tuple[str | Job, ...]:
        """Glue needs no optimising, but kernels written by hand do."""
        headers = [f"opgen/runtime/paddle/{name}.h" for name in ("out_of_tree", "binding", "kernel")]
        headers.append(f"paddle/phi/backends/{'gpu/gpu' if gpu else 'cpu/cpu'}_context.h")
        flags = (*self._binding_flags, *(self._source_flags if by_hand else ["-O0"]))
        return self._precompiled(headers, (*self._phi_gpu_flags, *flags) if gpu else flags)

    @cached_property
    def _source_flags(self) -> tuple[str, ...]:
        return (*(f"-I{folder}" for folder in self.options.include_dirs), *toolchain.source_flags()[0])

    @cached_property
    def _phi_gpu_flags(self) -> tuple[str, ...]:
        return (self._gpu_headers, *self.cuda.paddle_flags(self.options.include_dirs))

    def _gpu_kernels(self, unit: Mapping[str, str], by_hand: bool, owner: str, outside: object) -> Job:
        if not by_hand:
            # A generated kernel only calls its core, and g++ compiles that many times faster than nvcc.
            return self._compile("device.cc", unit, self._phi_flags(False, gpu=True), owner)
        flags = (
            *self._phi_gpu_flags,
            f"-I{toolchain.paddle_folder() / 'include'}",
            *(flag.replace("-isystem", "-isystem=") for flag in self._source_flags),
            "-DEIGEN_USE_GPU",
            "--extended-lambda",
        )
        text = f'#include "opgen/runtime/paddle/out_of_tree.h"\n{unit["device.cc"]}'
        return self.cuda.compile("device.cu", {**unit, "device.cu": text}, flags, owner, outside)

    def paddle_library(self, op: Op, files: Mapping[str, str], chain: Sequence[Op], outside: object) -> Job:
        """`outside` stands for the state of the headers that hand-written code takes from `include_dirs`."""
        from opgen.emit.kernels import source_path

        devices = dict.fromkeys(("cpu", self.options.device))
        kernels = {
            device: [path for link in chain if (path := source_path(link, device, PHI_FOLDER)) in files]
            for device in devices
        }
        infer_meta = [
            name for name in files if name.startswith(f"{PHI_FOLDER}/infermeta/") and name.endswith(".cc")
        ]
        by_hand = {b.name for link in chain for b in link.backends if b.source and b.name in devices}
        by_hand |= {"cpu" for link in chain if link.infer_meta and link.infer_meta.source}
        libraries = toolchain.source_flags()[1] if by_hand else ()
        # Paddle's headers take most of the time, so an op's files share a unit. Two devices' kernels cannot.
        kernels["cpu"] = [*infer_meta, *kernels["cpu"], f"bindings/paddle/{op.name}.cc"]
        objects: list[str | Job] = []
        for device, paths in kernels.items():
            name = "unit.cc" if device == "cpu" else "device.cc"
            unit = {**files, name: "".join(f'#include "{path}"\n' for path in paths)}
            if paths and device == "gpu":
                objects.append(self._gpu_kernels(unit, device in by_hand, op.name, outside))
            elif paths:
                flags = self._phi_flags(device in by_hand)
                objects.append(self._compile(name, unit, flags, op.name, device in by_hand and outside))
        gpu = self.cuda.paddle_libraries() if self.on_gpu else ()
        inputs = [
            *objects,
            *self._cores(op, files, chain),
            *self.runtimes,
            *self._framework_libraries,
            *libraries,
            *gpu,
            "-lm",
        ]
        return self._link(op.name, inputs, op.name)

    def rule_library(self, op: Op, files: Mapping[str, str]) -> Job:
        """The C++ composite rule, which only `opgen test` runs."""
        from opgen.emit.bindings import composite

        headers = ["opgen/runtime/paddle/primitives.h", "opgen/runtime/paddle/binding.h"]
        unit = {**files, "rule.cc": composite(op, tree.rule_header(op))}
        rule = self._compile(
            "rule.cc", unit, self._precompiled(headers, (*self._binding_flags, "-O0")), op.name
        )
        return self._link(f"{op.name}_rule", [rule, *self.runtimes, *self._framework_libraries], op.name)
