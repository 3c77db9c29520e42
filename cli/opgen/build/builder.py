"""Builds the ops of a spec set, generating and compiling only what the cache lacks."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any, NamedTuple

from opgen.build import jobs
from opgen.build.cache import Cache, digest
from opgen.build.recipes import PHI_FOLDER, Options, Recipes
from opgen.diagnostics import Diagnostic, OpgenError, Span, SpecError, suggest
from opgen.emit.names import check_ops
from opgen.emit.sources import local_files
from opgen.spec.load import load_specs
from opgen.spec.model import Op, SpecSet

_ERROR = re.compile(r"^(.+?)[:(](\d+)\)?(?::(\d+))?: (?:fatal |catastrophic )?error: (.*)$", re.MULTILINE)


class Built(NamedTuple):
    """One op in the cache. Each field but the first two is a file's name there."""

    name: str
    facts: dict[str, Any]  # for replacing Paddle's kernels
    library: str
    module: str
    rule: str | None  # the Python composite rule
    rule_library: str | None


class Build(NamedTuple):
    specs: SpecSet
    folder: Path
    runtime: Path
    ops: list[Built]
    skipped: dict[str, str]  # why each other op cannot be called
    failures: list[Diagnostic]


def read_specs(paths: Sequence[Path]) -> SpecSet:
    specs = load_specs(paths)
    if errors := [found for found in (*specs.diagnostics, *check_ops(specs)) if found.severity == "error"]:
        raise SpecError(errors)
    return specs


def chosen_ops(specs: SpecSet, names: Iterable[str] | None) -> list[Op]:
    forward = {op.name: op for op in specs.ops if not op.forward}
    for name in names or ():
        if name not in forward:
            raise OpgenError(f"there is no op `{name}`; {suggest(name, forward, 'ops')}")
    return list(forward.values()) if names is None else [forward[name] for name in dict.fromkeys(names)]


def _obstacle(op: Op, options: Options) -> str | None:
    backends = {backend.name: backend for backend in op.backends if backend.dtypes}
    backend = backends.get(options.device) or (backends.get("cpu") if options.target == "paddle" else None)
    if op.kind == "declared":
        return "it has neither a `compute` nor a `source`"
    if options.target == "dlpack" and not op.compute:
        return "its kernel is written for phi, so it needs the `paddle` target"
    if backend is None or not (backend.source or op.compute):
        return f"it has no kernel for the `{options.device}` backend"
    return None


def _unfinished(op: Op, options: Options) -> list[Diagnostic]:
    texts = [
        *op.unfinished,
        *(text for b in op.backends if b.name == options.device for text in b.unfinished),
    ]
    help = "finish the conversion by hand, then remove this line"
    return [
        Diagnostic("unfinished", text.span, f"`{op.name}` is not fully migrated: {text.value}", help, op.name)
        for text in texts
    ]


def _meaning(value: Any) -> Any:
    """A record without its places in files, which change nothing that is built."""
    if is_dataclass(value):
        return [_meaning(getattr(value, field.name)) for field in fields(value) if field.compare]
    if isinstance(value, Span | Path):
        return None
    return [_meaning(item) for item in value] if isinstance(value, tuple) else value


@cache
def _tool() -> str:
    """Changes with any code or template that has a say in what is generated."""
    code, templates = (Path(str(package_files(name))) for name in ("opgen", "opgen_templates"))
    paths = [
        path
        for part in ("spec", "graph", "loops", "emit", "runtime", "build")
        for path in (code / part).glob("*.py")
    ]
    return digest([path.read_bytes() for path in sorted([*paths, *templates.rglob("*.j2")])])


def _contents(op: Op, specs: SpecSet, callable_ops: dict[str, Op]) -> list[Any]:
    """All in the specs that an op's library depends on."""
    related, found = [op], []
    for other in related:
        texts = [list(local_files(source, other).values()) for source in other.sources]
        found.append((_meaning(other), texts))
        words = set(re.findall(r"\w+", other.compute.value)) if other.compute else set()
        more = [
            specs.backward_of(other),
            *(callable_ops[word] for word in sorted(words & callable_ops.keys())),
        ]
        related += [one for one in more if one and not any(one is seen for seen in related)]
    return found


def _outside_headers(options: Options) -> str:
    paths = sorted(path for folder in options.include_dirs for path in folder.rglob("*") if path.is_file())
    return digest([(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths])


def build(
    paths: Sequence[Path],
    options: Options,
    names: Iterable[str] | None = None,
    rules: bool = False,
    progress: jobs.Progress | None = None,
) -> Build:
    """`rules` builds the C++ composite rules too. An op that fails does not stop the others."""
    specs, cache = read_specs(paths), Cache()
    recipes = Recipes(options, cache)
    callable_ops = {op.name: op for op in specs.ops if op.compute and not op.forward}
    outside = _outside_headers(options)
    result = Build(specs, cache.folder, cache.folder / recipes.runtimes[0].name, [], {}, [])
    manifests: dict[str, str] = {}
    for op in chosen_ops(specs, names):
        if unfinished := _unfinished(op, options):
            result.failures.extend(unfinished)
        elif obstacle := _obstacle(op, options):
            result.skipped[op.name] = obstacle
        else:
            key = digest(_tool(), recipes.identity, outside, rules, _contents(op, specs, callable_ops))
            manifest = f"{op.name}-{key}.json"
            built = (
                Built(*json.loads((cache.folder / manifest).read_bytes())) if cache.has(manifest) else None
            )
            if built and all(cache.has(name) for name in built[2:] if isinstance(name, str)):
                result.ops.append(built)
            else:
                manifests[op.name] = manifest
    planned = _plan(specs, manifests, recipes, rules, outside) if manifests else {}
    failed = jobs.run(
        [*recipes.runtimes, *(job for _, own in planned.values() for job in own)], cache, progress
    )
    by_name = {op.name: op for op in specs.ops}
    for job, printed in failed.values():
        if not job.owner:
            raise OpgenError(f"opgen's runtime does not compile here:\n{_excerpt(printed)}")
    reported = {job.owner: printed for job, printed in failed.values()}
    result.failures.extend(_failure(by_name[owner], specs, printed) for owner, printed in reported.items())
    for name, (built, _) in planned.items():
        if name not in reported:
            cache.put(manifests[name], json.dumps(built).encode())
            result.ops.append(built)
    result.ops.sort()
    return result


def _plan(
    specs: SpecSet, names: Iterable[str], recipes: Recipes, rules: bool, outside: str
) -> dict[str, tuple[Built, list[jobs.Job]]]:
    from opgen.build.replace import facts
    from opgen.emit import python, tree
    from opgen.graph.analyse import analyse

    library = analyse(specs, names)
    if library.diagnostics:
        raise SpecError(library.diagnostics)
    planned = {}
    for entry in library.entries:
        op, own = entry.op, tree.Tree(PHI_FOLDER)
        own.add(entry)
        files = dict(own.finish())
        ((_, formulas, chain),) = own.built
        own_jobs = [
            recipes.paddle_library(op, files, chain, outside)
            if recipes.in_paddle
            else recipes.dlpack_library(op, files, formulas)
        ]
        own_jobs += [recipes.rule_library(op, files)] if rules and recipes.in_paddle and entry.formula else []
        texts = [
            files.get(f"{tree.PACKAGE}/{kind}/{python.module_name(op)}.py") for kind in ("ops", "composite")
        ]
        module, rule = (
            text and recipes.cache.put(f"{op.name}-{digest(text)}.py", text.encode()).name for text in texts
        )
        built = Built(
            op.name,
            facts(entry),
            own_jobs[0].name,
            module or "",
            rule,
            own_jobs[1].name if own_jobs[1:] else None,
        )
        planned[op.name] = built, own_jobs
    return planned


def _excerpt(printed: str) -> str:
    """From the first real error on, without the chain of includes before it."""
    first = _ERROR.search(printed) or re.search(r"^.*(undefined reference|error)", printed, re.MULTILINE)
    return "\n".join(line[:200] for line in printed[first.start() if first else 0 :].splitlines()[:8])


def _failure(op: Op, specs: SpecSet, printed: str) -> Diagnostic:
    chain = [op]
    while (later := specs.backward_of(chain[-1])) and len(chain) < 3:
        chain.append(later)
    sources = [source for link in chain for source in link.sources]
    home = Path(op.span.file).parent
    first = _ERROR.search(printed)
    message = first[4] if first else _excerpt(printed).partition("\n")[0].rpartition(": ")[2]
    span = sources[0].span if sources else op.compute.span if op.compute else op.span
    # The error itself may lie in a header of Paddle's, reached from one of these lines.
    before = printed[: first.end()] if first else ""
    for line in reversed(before.splitlines()):
        place = re.search(r"(?:^|from )([^:(]+)[:(](\d+)\)?(?::(\d+))?", line.strip())
        name = place and place[1].removeprefix("./").removeprefix(f"{PHI_FOLDER}/kernels/impl/")
        if place and name and not Path(name).is_absolute() and (home / name).is_file():
            span = Span(str(home / name), int(place[2]), int(place[3] or 1))
            break
    help = (
        "correct the C++; `-I` adds a folder of headers"
        if sources
        else "this is a fault of opgen's; please report it with the spec"
    )
    return Diagnostic(
        "compile-failed",
        span,
        f"`{op.name}` does not compile: {message}",
        help,
        op.name,
        detail=_excerpt(printed),
    )
