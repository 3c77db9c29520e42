"""A spec set as a library: each op with its program and its chain of backward entries."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from opgen.diagnostics import Diagnostic, SpecError
from opgen.graph.meta import LEAVES
from opgen.graph.node import TooLarge, walk
from opgen.graph.program import Program
from opgen.spec.model import Op, SpecSet, camel_case


@dataclass(frozen=True)
class Entry:
    op: Op  # with what was derived filled in
    program: Program | None = None  # from `compute`; from `require` alone, it has no results
    backward: "Entry | None" = None

    @property
    def formula(self) -> Program | None:
        return self.program if self.op.compute else None

    def chain(self) -> Iterator["Entry"]:
        yield self
        if self.backward:
            yield from self.backward.chain()


@dataclass(frozen=True)
class Library:
    specs: SpecSet
    entries: tuple[Entry, ...]  # the forward ops, and backward entries that no op names
    diagnostics: tuple[Diagnostic, ...]


def analyse(specs: SpecSet, only: Iterable[str] | None = None) -> Library:
    """Reports every formula's errors. `only` limits the work to some ops."""
    entries, diagnostics = [], []
    for found in analyse_each(specs, only):
        if isinstance(found, Entry):
            entries.append(found)
        else:
            diagnostics.append(found)
    return Library(specs, tuple(entries), tuple(diagnostics))


def analyse_each(specs: SpecSet, only: Iterable[str] | None = None) -> Iterator[Entry | Diagnostic]:
    """One op at a time, so that a large set need not be in memory at once."""
    callable_ops = {op.name: op for op in specs.ops if op.compute and not op.forward}
    for name in specs.rejected:
        callable_ops.setdefault(name, replace(specs.ops[0], compute=None) if specs.ops else None)  # type: ignore[arg-type]
    named = {id(specs.backward_of(op)) for op in specs.ops if op.backward}
    shared = Counter(op.infer_meta.func for op in specs.ops if op.infer_meta)
    wanted = None if only is None else set(only)
    for op in specs.ops:
        if id(op) not in named and (wanted is None or op.name in wanted):
            try:
                yield _settled(_entry(op, specs, callable_ops, set()), shared)
            except SpecError as error:
                yield from error.diagnostics
            except (TooLarge, RecursionError, MemoryError) as error:
                yield too_large(op, error)


def too_large(op: Op, error: BaseException) -> Diagnostic:
    reason = str(error) if isinstance(error, TooLarge) else "its expressions or branches nest too deeply"
    span = op.compute.span if op.compute else op.span
    return Diagnostic("compute-limit", span, f"this formula is too large: {reason}", "split the op", op.name)


def _settled(entry: Entry, shared: Counter[str]) -> Entry:
    """Makes sure that a formula's kernel and InferMeta are given all that they read."""
    op, backward = entry.op, entry.backward and _settled(entry.backward, shared)
    program = entry.formula
    if program is None or op.kernel is None or op.infer_meta is None:
        return replace(entry, backward=backward)
    conditions = [program.key, *(node for check in program.checks for node in check[:2])]
    used = {node.value for node in (*program.nodes(), *walk(conditions)) if node.op in (*LEAVES, "input")}
    if op.kernel.param is not None and (missing := used - set(op.kernel.param)):
        message = f"the formula reads `{min(missing)}`, which `kernel.param` leaves out"
        raise SpecError(
            [Diagnostic("compute-name", op.kernel.span, message, "add it, or remove `param`", op.name)]
        )
    infer_meta = op.infer_meta
    if not infer_meta.source:
        # A function that several ops name, such as UnchangedInferMeta, cannot hold this op's checks.
        own = f"{camel_case(op.name)}InferMeta" if shared[infer_meta.func] > 1 else infer_meta.func
        enough = infer_meta.param is not None and used <= set(infer_meta.param)
        infer_meta = replace(infer_meta, func=own, param=infer_meta.param if enough else None)
    op = replace(op, infer_meta=infer_meta)
    return Entry(op, replace(program, op=op), backward)


def _entry(op: Op, specs: SpecSet, ops: Mapping[str, Op], seen: set[int]) -> Entry:
    if op.compute or (op.infer_meta and op.infer_meta.require):
        from opgen.graph.entry import EntryReader

        program = EntryReader(op, ops).read()
        if op.compute:
            return _differentiated(program, program, specs, ops, seen)
        return Entry(op, program, _declared_backward(op, specs, ops, seen))
    return Entry(op, None, _declared_backward(op, specs, ops, seen))


def _next(op: Op, specs: SpecSet, seen: set[int]) -> Op | None:
    declared = next((found for found in [specs.backward_of(op)] if found and id(found) not in seen), None)
    seen.add(id(declared))
    return declared


def _declared_backward(op: Op, specs: SpecSet, ops: Mapping[str, Op], seen: set[int]) -> Entry | None:
    if op.backward and op.backward.value == "auto":
        help = "give this entry a `compute`, or name a `backward_op` entry"
        raise SpecError(
            [
                Diagnostic(
                    "compute-gradient", op.backward.span, "there is no formula to derive from", help, op.name
                )
            ]
        )
    declared = _next(op, specs, seen)
    return _entry(declared, specs, ops, seen) if declared else None


def _differentiated(
    program: Program, again: Program, specs: SpecSet, ops: Mapping[str, Op], seen: set[int]
) -> Entry:
    from opgen.graph.backward import Backward

    op = program.op
    if op.backward is None:
        return Entry(op, program)
    if op.backward.value == "auto":
        derived = Backward(again, None).derive()
    elif (declared := _next(op, specs, seen)) is None:
        derived = None
    elif declared.compute:
        derived = Backward(again, declared).read_declared(declared, ops)
    elif declared.unfinished or any(b.source for b in declared.backends if b.name in ("cpu", "gpu")):
        return Entry(op, program, _entry(declared, specs, ops, seen))
    else:
        derived = Backward(again, declared).derive_declared(declared)
    if derived is None:
        return Entry(replace(op, backward=None), program)
    program = program if derived.forward is again else derived.forward
    return Entry(program.op, program, _differentiated(derived.program, derived.again, specs, ops, seen))
