"""Backward entries: their signatures, what they save, and their programs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from opgen.diagnostics import Diagnostic, SpecError
from opgen.graph import logic, meta, saving, tensors
from opgen.graph.derivative import Differentiator
from opgen.graph.entry import EntryReader, agreement_checks, input_node, leaf, presence
from opgen.graph.node import TENSORS, Node, walk
from opgen.graph.program import Program, Result
from opgen.graph.values import Scope
from opgen.graph.vocabulary import generator_state, random_state
from opgen.runtime.meta import is_float
from opgen.spec.model import Arg, Forward, InferMeta, Kernel, Op, Output, Text, camel_case

SEED_OUTPUT = "seed_offset"


class Derived(NamedTuple):
    forward: Program  # which may have gained an output that holds its random state
    program: Program
    again: Program  # the same, in the form to differentiate once more


def _refuse(op: Op, message: str, help: str) -> SpecError:
    span = op.backward.span if op.backward and not op.forward else op.span
    return SpecError([Diagnostic("compute-gradient", span, message, help, op.name)])


def _owners(nodes: Iterable[Node]) -> set[str]:
    return {node.value for node in nodes if node.op in meta.LEAVES or node.op == "input"}


def forward_line(op: Op) -> Forward:
    """An entry as its backward names it: Paddle turns a gradient's `out_grad` into `grad_out`."""
    if op.forward is None:
        return Forward(op.name, op.args, op.outputs, op.span)
    own = {arg.name for arg in op.forward.args} | {output.name for output in op.forward.outputs}

    def turned(name: str) -> str:
        return f"grad_{name.removesuffix('_grad')}" if name.endswith("_grad") and name not in own else name

    args = tuple(replace(arg, name=turned(arg.name)) if arg.is_tensor else arg for arg in op.args)
    outputs = tuple(replace(output, name=turned(output.name)) for output in op.outputs)
    return Forward(op.name, args, outputs, op.span)


def _renamed(program: Program, line: Forward) -> Program:
    """A program under the names of a `forward` line, which binds by position."""
    op, graph = program.op, program.graph
    names = {old.name: new.name for old, new in zip(op.args, line.args, strict=False) if old.name != new.name}

    def change(old: Node, new: Node) -> Node:
        if old.value not in names or (old.op != "input" and old.op not in meta.LEAVES):
            return new
        if old.op == "input":
            return tensors.make("input", *new.args, value=names[old.value])
        result = graph.node(old.op, old.type, new.args, names[old.value])
        if old.type == "dtype":
            graph.dtype_options[result] = (old,)
        return result

    results = [node for result in program.results for node in result[1:]]
    done = tensors.rewrite([*program.inputs.values(), *results, program.key], change)
    outputs = [new.name for new in line.outputs] + [output.name for output in op.outputs[len(line.outputs) :]]
    return replace(
        program,
        op=replace(
            op,
            args=tuple(replace(arg, name=names.get(arg.name, arg.name)) for arg in op.args),
            outputs=tuple(
                replace(output, name=name) for output, name in zip(op.outputs, outputs, strict=False)
            ),
        ),
        inputs={names.get(name, name): done[x] for name, x in program.inputs.items()},
        results=tuple(
            Result(name, done[r.node], done[r.present])
            for name, r in zip(outputs, program.results, strict=False)
        ),
        key=done[program.key],
    )


def _with_random_state(program: Program) -> Program:
    """Adds an output from which the gradient can draw the same numbers again."""
    scope = Scope(program.graph)
    roots = [result.node for result in program.results]
    drawn = saving.needs(roots).get(generator_state(scope)[0])
    if drawn is None or any(output.name == SEED_OUTPUT for output in program.op.outputs):
        return program
    state = random_state(scope)
    assert isinstance(state, Node)
    when = logic.expression(drawn, program.facts)
    result = Result(
        SEED_OUTPUT,
        tensors.select(when, state, tensors.zeros(state.shape, state.dtype)),
        program.graph.const(True),
    )
    output = Output(SEED_OUTPUT, "Tensor", program.op.span, intermediate=True)
    op = replace(program.op, outputs=(*program.op.outputs, output))
    return replace(program, op=op, results=(*program.results, result))


class Backward:
    """The tensors that a forward program can hand to its backward entry."""

    def __init__(self, original: Program, declared: Op | None) -> None:
        self.original, self.declared = original, declared
        self.line = declared.forward if declared and declared.forward else forward_line(original.op)
        self.forward = forward = _renamed(original if declared else _with_random_state(original), self.line)
        self.graph = forward.graph
        self.args = {arg.name: arg for arg in forward.op.inputs}
        self.tensors = dict(forward.inputs)
        self.saved: list[saving.Saved] = []
        self.seeds: list[tuple[Node, Node, Node]] = []
        pairs = list(zip(forward.op.outputs, forward.results, strict=True))
        tensors_out = [self._offer(output.name, output, result) for output, result in pairs]
        for (output, result), tensor in zip(pairs, tensors_out, strict=True):
            incoming = self._offer(f"{output.name}_grad", output, result)
            wanted = (
                any(arg.name == f"{output.name}_grad" for arg in declared.args)
                if declared
                else not output.intermediate
            )
            # No derivative comes back through an output whose gradient the entry does not take.
            differentiable = wanted and not output.intermediate
            self.saved.append(saving.Saved(output.name, result.node, result.present, tensor, differentiable))
            if wanted and meta.may_be_float(result.node):
                self.seeds.append((result.node, result.present, incoming))

    def _offer(self, name: str, output: Output, result: Result) -> Node:
        if name in self.args:
            raise _refuse(
                self.original.op,
                f"the gradient needs the name `{name}`, which is taken",
                "rename that argument",
            )
        optional = not result.present.is_const or not result.present.value
        self.args[name] = Arg(name, output.type, output.span, optional=optional)
        if result.node.type == TENSORS:
            count, index, piece = result.node.args
            item = tensors.input_tensor(self.graph, name, piece.shape, piece.dtype, index)
            self.tensors[name] = tensors.make("map", count, index, item)
        else:
            self.tensors[name] = tensors.input_tensor(self.graph, name, result.node.shape, result.node.dtype)
        return self.tensors[name]

    def _resolved(self, roots: Sequence[Node], available: set[str]) -> dict[Node, Node]:
        """Takes the shape or dtype of a tensor that is not passed from one that has the same."""
        graph = self.graph
        stand_ins: dict[Node, Node] = {}
        for name in sorted(available & self.args.keys(), key=lambda name: -list(self.args).index(name)):
            arg, x = self.args[name], self.tensors[name]
            if not arg.optional and not arg.is_list:
                for op, fact in (("shape_of", x.shape), ("dtype_of", x.dtype)):
                    if fact not in stand_ins and not _owners(walk([fact])) <= available:
                        stand_ins[fact] = leaf(graph, op, arg)
                        if op == "dtype_of":
                            graph.dtype_options[stand_ins[fact]] = (fact,)
        return tensors.rewrite(roots, lambda old, new: stand_ins.get(old, new))

    def _gradients(self, names: list[str]) -> list[Node]:
        roots = [node for node, _, _ in self.seeds]
        inputs = {name: self.forward.inputs[name] for name in names}
        # A framework passes zeros for an output that the loss does not use.
        found = Differentiator(roots, inputs, self.forward.facts).gradients(
            self.seeds, sparse=len(self.seeds) > 1
        )
        return [found[name] for name in names]

    def derive(self) -> Derived | None:
        """The gradient with a signature of its own choosing. A gradient that is constant has none."""
        forward, op = self.forward, self.original.op
        read = forward.reads()
        names = [name for name, x in forward.inputs.items() if name in read and meta.may_be_float(x)]
        if not names or not self.seeds:
            if op.forward:
                return None
            raise _refuse(
                op, "this op has no float output that depends on a float input", "remove `backward`"
            )
        twice = op.forward is None
        saved = self.saved if twice else []
        chosen = saving.choose(self._gradients(names), saved, forward.facts, twice, lambda _: True)
        if chosen is None:
            help = f"assign `{SEED_OUTPUT} = random_state()`, or rename that output"
            raise _refuse(op, "the gradient cannot draw the forward's random numbers again", help)
        presents = [presence(self.graph, self.args[name]) for name in names]
        roots = [*chosen[0], *chosen[1], *presents, forward.key]
        data = {node.value for node in walk(roots) if node.op == "input"}
        incoming = {x.value for x in walk(seed for _, _, seed in self.seeds) if x.op == "input"}
        attrs = {arg.name for arg in forward.op.attrs}
        available = data | incoming | attrs
        while True:
            done = self._resolved([*roots, *(self.tensors[name] for name in available - attrs)], available)
            used = _owners(
                walk(done[root] for root in (*roots, *(self.tensors[name] for name in available - attrs)))
            )
            if used <= available:
                break
            available.add(next(name for name in self.args if name in used - available))
        args = [arg for name, arg in self.args.items() if name in available]
        args += [replace(arg, default=None) for arg in forward.op.attrs if arg.name in used]
        entry = self._entry(args, names, data)
        if SEED_OUTPUT in available and len(forward.results) > len(self.original.results):
            self.original = _with_random_state(self.original)
            entry = replace(entry, forward=forward_line(self.original.op))
        return self._programs(entry, names, chosen, done)

    def _entry(self, args: list[Arg], names: list[str], data: set[str]) -> Op:
        op = self.original.op
        assert op.kernel is not None
        name = f"{op.name.removesuffix('_grad')}_double_grad" if op.forward else f"{op.name.rstrip('_')}_grad"
        outputs = []
        for arg in (self.args[name] for name in names):
            if f"{arg.name}_grad" in (other.name for other in args):
                raise _refuse(
                    op,
                    f"the gradient needs the name `{arg.name}_grad`, which is taken",
                    "rename that argument",
                )
            size = f"{arg.name}.size()" if arg.is_list else None
            outputs.append(Output(f"{arg.name}_grad", arg.type, arg.span, size, optional=arg.optional))
        return Op(
            name,
            op.backward.span if op.backward else op.span,
            tuple(args),
            tuple(outputs),
            None,
            InferMeta(f"{camel_case(name)}InferMeta", op.span),
            compute=Text("", op.span),
            backward=None if op.forward else op.backward,
            forward=self.line,
            no_need_buffer=tuple(arg.name for arg in args if arg.is_tensor and arg.name not in data),
        )

    def _targets(self, entry: Op) -> list[str]:
        names = [output.name.removesuffix("_grad") for output in entry.outputs]
        for name, output in zip(names, entry.outputs, strict=True):
            if name not in self.forward.inputs:
                message = f"`{output.name}` is not the gradient of an input of `{self.line.name}`"
                raise _refuse(entry, message, "name each output `<input>_grad`")
        for arg in entry.inputs:
            if arg.name not in self.args:
                message = (
                    f"`{arg.name}` is not an input, an output or an output's gradient of `{self.line.name}`"
                )
                raise _refuse(entry, message, f"the names on offer are {', '.join(self.args)}")
        return names

    def derive_declared(self, entry: Op) -> Derived:
        """The gradient, from just what a `backward_op` entry is given."""
        names = self._targets(entry)
        available = {arg.name for arg in entry.args}
        extra = [*(presence(self.graph, self.args[name]) for name in names), self.forward.key]

        def lacking(nodes: list[Node]) -> set[str]:
            return _owners(walk(self._resolved(nodes, available)[node] for node in nodes)) - available

        def allowed(nodes: list[Node]) -> bool:
            return {node.value for node in nodes if node.op == "input"} <= available

        gradients = self._gradients(names)
        saved = [output for output in self.saved if output.name in available]
        chosen = saving.choose(gradients, saved, self.forward.facts, entry.backward is not None, allowed)
        roots = (
            [*chosen[0], *chosen[1], *extra]
            if chosen
            else saving.reading(gradients, saved, self.forward.facts)
        )
        missing = lacking(roots)
        if chosen is None or missing:
            what = ", ".join(f"`{name}`" for name in sorted(missing)) or "more than it is given"
            help = "add that to `args`, give this entry a `compute`, or use `backward: auto`"
            raise _refuse(entry, f"deriving `{entry.name}` takes {what}", help)
        done = self._resolved([*roots, *(self.tensors[arg.name] for arg in entry.inputs)], available)
        return self._programs(replace(entry, compute=Text("", entry.span)), names, chosen, done)

    def _given(self, entry: Op, done: dict[Node, Node]) -> dict[str, Node]:
        """An entry's inputs. A shape or dtype that cannot be told from the others is the tensor's own."""
        available = {arg.name for arg in entry.args}
        inputs = {}
        for arg in entry.inputs:
            x = done[self.tensors[arg.name]]
            if not _owners(walk([x])) <= available:
                dtype = x.dtype
                if not _owners(walk([dtype])) <= available:
                    dtype = leaf(self.graph, "dtype_of", arg)
                    self.graph.dtype_options[dtype] = (x.dtype,)
                shape = None if arg.is_list or not _owners(walk([x.shape])) <= available else x.shape
                x = input_node(self.graph, arg, shape, dtype)
            inputs[arg.name] = x
        return inputs

    def _finished(
        self, entry: Op, inputs: dict[str, Node], key: Node, names: list[str]
    ) -> tuple[Op, tuple[str, ...]]:
        """The entry with its kernel key named, and with the dtypes for which a gradient exists."""
        assert self.original.op.kernel is not None
        targets = [self.forward.inputs[name].dtype for name in names]
        dtypes = tuple(
            dtype
            for dtype in self.forward.dtypes
            if any(map(is_float, (d for target in targets for d in meta.possible(target, dtype))))
        )
        # Where an XPU has no kernel, Paddle runs the CPU's by itself.
        inherited = [
            replace(b, source=None, any_backend=()) for b in self.original.op.backends if b.name != "xpu"
        ]
        kernel = entry.kernel or Kernel(entry.name, entry.span, backends=tuple(inherited))
        backends = [replace(b, dtypes=tuple(d for d in b.dtypes if d in dtypes)) for b in kernel.backends]
        carriers = [
            arg.name for arg in reversed(entry.inputs) if inputs[arg.name].dtype is key and not arg.optional
        ]
        data_type = carriers[0] if carriers else self.original.op.kernel.data_type
        kernel = replace(kernel, data_type=data_type, backends=tuple(b for b in backends if b.dtypes))
        infer_meta = entry.infer_meta or InferMeta(f"{camel_case(entry.name)}InferMeta", entry.span)
        return replace(entry, kernel=kernel, infer_meta=infer_meta), dtypes

    def _programs(
        self, entry: Op, names: list[str], chosen: tuple[list[Node], list[Node]], done: dict[Node, Node]
    ) -> Derived:
        inputs, key = self._given(entry, done), done[self.forward.key]
        entry, dtypes = self._finished(entry, inputs, key, names)
        checks = tuple(agreement_checks(entry, inputs))

        def program(roots: list[Node]) -> Program:
            results = [
                Result(output.name, done[root], presence(self.graph, self.args[name]))
                for output, name, root in zip(entry.outputs, names, roots, strict=True)
            ]
            return Program(
                entry, self.graph, inputs, tuple(results), checks, key, dtypes, self.graph.const(True)
            )

        return Derived(self.original, program(chosen[0]), program(chosen[1]))

    def read_declared(self, entry: Op, ops: Mapping[str, Op]) -> Derived:
        """A `backward_op` entry with a formula of its own."""
        names = self._targets(entry)
        available = {arg.name for arg in entry.args}
        hidden = [
            s
            for s in self.saved
            if s.name in available and not s.differentiable and meta.may_be_float(s.tensor)
        ]
        roots = [
            *(self.tensors[arg.name] for arg in entry.inputs),
            self.forward.key,
            *(s.value for s in hidden),
        ]
        done = self._resolved(roots, available)
        inputs, key = self._given(entry, done), done[self.forward.key]
        if not _owners(walk([key])) <= available:
            raise _refuse(
                entry, f"no argument of `{entry.name}` has the forward kernel's dtype", "pass one that has"
            )
        entry, dtypes = self._finished(entry, inputs, key, names)
        reader = EntryReader(entry, ops, self.graph)
        reader.scope.checks += agreement_checks(entry, inputs)
        program = replace(reader.read(inputs, key), dtypes=dtypes)
        # A second derivative must see an intermediate output as the function of the inputs that it is.
        values = {s.name: done[s.value] for s in hidden} if entry.backward else {}
        nodes = [result.node for result in program.results]
        again = tensors.rewrite(
            nodes, lambda old, new: values.get(old.value, new) if old.op == "input" else new
        )
        if missing := _owners(walk(again[node] for node in nodes)) - available:
            message = f"a second derivative through `{hidden[0].name}` takes `{min(missing)}`"
            raise _refuse(entry, message, "add it to `args`, or remove this entry's `backward`")
        results = tuple(result._replace(node=again[result.node]) for result in program.results)
        return Derived(self.original, program, replace(program, results=results))
