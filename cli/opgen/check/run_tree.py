"""Runs the rules on a Paddle checkout, or on a device plugin against one."""

from collections.abc import Iterator
from pathlib import Path

from opgen.check import kernels
from opgen.check.compat import check_compat
from opgen.check.composite import check_python_rules, cxx_rule_calls
from opgen.check.coverage import Cover, check_cpu_coverage, check_grad_coverage
from opgen.check.finding import counted, finding
from opgen.check.infer_meta import check_infer_meta
from opgen.check.layering import check_layering
from opgen.check.links import check_links
from opgen.check.registry import Registry
from opgen.check.report import Report
from opgen.check.tree import Tree
from opgen.check.xpu import check_xpu_lists, read_list
from opgen.cxx.codebase import Codebase, files_under
from opgen.diagnostics import Diagnostic, OpgenError, Span, suggest
from opgen.spec.model import KernelFunc, Op


def check_tree(tree: Tree) -> Report:
    specs, code, registry = tree.specs, tree.code, tree.registry
    report = _coverage_of(code, registry)
    fluid = tree.fluid_kernels()
    lists = sorted((tree.root / "paddle/phi/backends/xpu").glob("xpu[0-9]*_op_list.cc"))
    listed = [
        entry
        for path in lists
        if str(path) in code.files
        for entry in read_list(code.files[str(path)].source)
    ]
    arguments = {op.name: len(op.args) for op in reversed(specs.ops)}
    arguments |= {old: arguments[new] for new, old in sorted(tree.aliases) if new in arguments}
    report.findings += [
        *tree.errors,
        *check_links(specs, whole=True),
        *check_compat(tree.compat, specs),
        *check_infer_meta(specs, code, tree.is_mapped_by_hand),
        *_check_registrations(tree, code, registry),
        *kernels.check_unregistered(registry, fluid | {new for new, old in tree.aliases if old in fluid}),
        *kernels.check_unused(registry),
        *check_xpu_lists(listed, registry, tree.aliases, tree.fluid_kernels("XPU")),
        *(found for name, file in code.files.items() if tree.in_phi(name) for found in check_layering(file)),
        *(found for file in tree.python_rules for found in check_python_rules(file, arguments)),
    ]
    report.unchecked += [(Span(file.name), file.problem) for file in tree.python_rules if file.problem]
    report.notes.insert(
        0,
        f"read {counted(len(specs.ops), 'entry', 'entries')} in {counted(len(specs.files), 'YAML file')}; "
        f"{sum(map(tree.is_mapped_by_hand, specs.ops))} pass their arguments by hand and cannot be compared",
    )
    return report


def check_plugin(tree: Tree, folder: Path) -> Report:
    """Only what is wrong in the plugin: the tree's own defects are not the vendor's."""
    code = Codebase(files_under(folder, skip=["tests"]), tree.code)
    if not code.registrations and not code.unread:
        raise OpgenError(f"{folder} registers no kernels")
    registry = Registry(tree.specs.ops, [*tree.code.registrations, *code.registrations])
    report = _coverage_of(code, registry)
    found = [*_check_registrations(tree, code, registry), *_check_upgrade(tree, code)]
    report.findings += [
        each for each in found if any(span.file in code.files for span in (each.span, *dict(each.related)))
    ]
    return report


def _check_registrations(tree: Tree, code: Codebase, registry: Registry) -> Iterator[Diagnostic]:
    def covers(op: Op, func: KernelFunc) -> dict[tuple[str, str], Cover]:
        return kernels.registered_covers(registry, func.name)

    calls = cxx_rule_calls(tree.code)
    phi_names = {old: new for new, old in sorted(tree.aliases)}
    for file in tree.python_rules:
        for name, rule in file.rules():
            calls.setdefault(phi_names.get(name, name), set()).update(file.calls(rule))
    yield from kernels.check_signatures(code, registry, tree.is_mapped_by_hand)
    yield from kernels.check_indices(code)
    yield from kernels.check_output_dtypes(code, registry)
    yield from kernels.check_duplicates(code)
    yield from check_grad_coverage(tree.specs, covers)
    yield from check_cpu_coverage(tree.specs, covers, lambda op: calls.get(op.name, ()))


def _check_upgrade(tree: Tree, code: Codebase) -> Iterator[Diagnostic]:
    known = {*tree.registry.named, *tree.registry.users}
    for each in code.registrations:
        if each.name not in known and each.name not in tree.fluid_kernels():
            renamed = sorted(new for new, old in tree.aliases if old == each.name and new in known)
            remedy = f"the tree calls it `{renamed[0]}`" if renamed else suggest(each.name, known, "kernels")
            message = f"the tree has no kernel `{each.name}`, so nothing calls this one"
            yield finding("plugin-unknown-kernel", each.span, message, remedy, each.name)
    for file in code.files.values():
        for name, directive in file.includes:
            if name.startswith("paddle/phi/") and not _is_in_tree(tree, name):
                moved = [
                    str(Path(other).relative_to(tree.root))
                    for other in tree.code.files
                    if Path(other).name == Path(name).name
                ]
                remedy = (
                    f"the tree has {', '.join(moved[:3])}" if moved else "find where its declarations went"
                )
                yield finding("plugin-include", directive.span, f"the tree has no `{name}`", remedy, None)


def _is_in_tree(tree: Tree, header: str) -> bool:
    """Paddle's build writes the headers of its API, so a checkout lacks those."""
    generated = header.startswith("paddle/phi/api/") or header.endswith(
        ("/declarations.h", "/config.h", "/extension.h", ".pb.h")
    )
    return generated or str(tree.root / header) in tree.code.files


def _coverage_of(code: Codebase, registry: Registry) -> Report:
    report = Report(unchecked=list(code.unread))
    classes = resolved = unnamed = 0
    for each in code.registrations:
        if each.macro == "PD_REGISTER_STRUCT_KERNEL":
            classes += 1
        elif code.function_of(each):
            resolved += 1
            unnamed += each.name not in registry.users
        else:
            report.unchecked.append((each.span, f"cannot read the function `{each.function}`"))
    total = resolved + len(report.unchecked)
    report.notes.append(
        f"resolved {resolved} of {counted(total, 'registration')} to a function; "
        f"no entry names the kernel of {unnamed}"
    )
    if classes:
        report.notes.append(f"{classes} more register a class, which has no signature to compare")
    return report
