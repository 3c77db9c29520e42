"""Runs an op's derived cases, and compares what each path gives with the reference."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from opgen.graph import bounds
from opgen.graph.analyse import Entry
from opgen.graph.bounds import Bounded
from opgen.graph.program import Program
from opgen.graph.reference import Evaluation
from opgen.runtime.meta import FLOATS, wide
from opgen.runtime.signature import flatten
from opgen.verify import differences
from opgen.verify.cases import LARGE_SHAPES, SMALL_SHAPES, Case, Form, Search, Shape, filled
from opgen.verify.runners import Runner, each

if TYPE_CHECKING:
    from opgen.verify.paddle_runner import PaddleRunner

_ERRORS = {"InvalidArgument": ValueError, "InvalidType": TypeError, "Unimplemented": NotImplementedError}
_ORDERS = ("kernel", "gradient", "second derivative")
# Paddle's own kernels, which composite rules call, are less exact than ours.
_RULE_SLACK = 16


class Mismatch(Exception):
    def __init__(self, part: str, problem: str) -> None:
        self.part, self.problem = part, problem
        self.arguments: dict[str, Any] = {}
        self.seed = 0


@dataclass
class Outcome:
    checked: Counter[str] = field(default_factory=Counter)  # how many cases each part passed
    failures: list[Mismatch] = field(default_factory=list)  # the first for each part


def _compare(part: str, evaluation: Evaluation, found: Sequence[Any], slack: float = 1) -> None:
    for result, wanted, got in zip(evaluation.program.results, evaluation.results(), found, strict=False):
        if (wanted is None) != (got is None) or (isinstance(wanted, list) and len(wanted) != len(got)):
            raise Mismatch(
                part,
                f"`{result.name}` {'should be None' if wanted is None else 'is wholly or partly missing'}",
            )
        dtype = evaluation(result.node.dtype)
        for one, value in (
            zip(wanted, got, strict=True)
            if isinstance(wanted, list)
            else [(wanted, got)] * (wanted is not None)
        ):
            if (value.shape, str(value.dtype)) != (one.value.shape, dtype):
                forms = f"{value.dtype} {list(value.shape)}, but should be {dtype} {list(one.value.shape)}"
                raise Mismatch(part, f"`{result.name}` is {forms}")
            if slack > 1 and dtype in FLOATS:
                one = Bounded(one.value, one.error + 2.0 ** -FLOATS[wide(dtype)][0] / slack)
                if wide(dtype) != dtype and any(n.op == "cast" for n in evaluation.program.nodes()):
                    # A `cast` has rounded the error away before the slack could widen it.
                    step = np.nan_to_num(np.abs(one.value), posinf=0) * 2.0 ** (1 - FLOATS[dtype][0])
                    one = Bounded(one.value, one.error + step / slack)
            with np.errstate(all="ignore"):
                wrong = np.argwhere(bounds.outside(value, one, dtype, slack))
            if len(wrong):
                at = tuple(map(int, wrong[0]))
                values = f"{bounds.widest(value)[at]}, but should be {one.value[at]}"
                values += f" (give or take {one.error[at]:.1e})"
                raise Mismatch(
                    part, f"`{result.name}{list(at) or ''}` is {values}; {len(wrong)} of {value.size} differ"
                )


class Tester:
    def __init__(self, entry: Entry, runner: Runner, paddle: "PaddleRunner | None" = None) -> None:
        self.runner, self.paddle = runner, paddle
        self.programs: list[Program] = []
        for link, _ in zip(entry.chain(), runner.signatures, strict=False):
            if link.formula is None:
                break
            self.programs.append(link.formula)
        self.outcome = Outcome()

    def run(
        self, dtypes: Sequence[str], seed: int = 0, shapes: Sequence[Shape] = SMALL_SHAPES + LARGE_SHAPES
    ) -> Outcome:
        for case in Search(self.programs[0], seed).cases(dtypes, shapes):
            self.check(case)
        if not self.outcome.checked["kernel"] and not self.outcome.failures:
            self.outcome.failures.append(
                Mismatch("cases", "no arguments were found that pass the op's checks")
            )
        return self.outcome

    def _part(self, part: str, case: Case, args: dict[str, Any], action: Callable[[], Any]) -> Any:
        if any(failure.part == part for failure in self.outcome.failures):
            return None
        try:
            result = action()
        except Mismatch as mismatch:
            failure = Mismatch(part, mismatch.problem)
        except (
            ValueError,
            TypeError,
            IndexError,
            RuntimeError,
            NotImplementedError,
            OSError,
            MemoryError,
        ) as error:
            failure = Mismatch(
                part, f"it raised {type(error).__name__}: {' '.join(str(error).split())[:400]}"
            )
        else:
            self.outcome.checked[part] += result is not False
            return result
        failure.arguments, failure.seed = args, case.seed
        self.outcome.failures.append(failure)
        return None

    def check(self, case: Case) -> None:
        program, args = self.programs[0], case.arguments()
        listed = [args[arg.name] for arg in program.op.args]

        def part(name: str, action: Callable[[], Any]) -> Any:
            return self._part(name, case, args, action)

        if case.refused:
            part("checks", lambda: self._refuses(listed, _ERRORS[case.refused.kind if case.refused else ""]))
            return
        key = self.runner.seed(case.seed)
        evaluation = Evaluation(program, args, key)
        try:
            evaluation.results()
        except ArithmeticError:
            return
        except IndexError:
            if self.runner.checks_indices:
                part("checks", lambda: self._refuses(listed, IndexError))
            return
        outputs = part("kernel", lambda: self._entry(0, evaluation))
        if outputs is None:
            return
        rng = np.random.default_rng(case.seed)
        if program.op.inplace:
            part("in place", lambda: self._in_place(evaluation, case.seed))
        stages = [(evaluation, outputs)]
        for order in range(1, len(self.programs)):
            following, weights = self._next(order, *stages[-1], rng)
            if (
                following is None
                or (found := part(_ORDERS[order], partial(self._entry, order, following))) is None
            ):
                break
            if case.size < 400 and case.fill in ("normal", "unit"):
                part(
                    f"{_ORDERS[order]} formula", partial(self._slopes, order, stages, following, weights, rng)
                )
            if order == 1 and self.paddle:
                part("autograd", partial(self._autograd, listed, weights, following, case.seed))
            stages.append((following, found))
        if self.paddle:
            part("InferMeta", lambda: self._infer(listed, outputs, rng))
        # Rules are made of Paddle's kernels, which have ways of their own with NaN and infinity.
        if self.paddle and self.paddle.has_rules and case.fill != "extremes":
            drawn = part("Python rule", lambda: self._python_rule(args, case.seed))
            if drawn is not None:
                part("C++ rule", lambda: self._cpp_rule(drawn, listed, case.seed))

    def _refuses(self, args: list[Any], kind: type[Exception]) -> None:
        try:
            self.runner.run(0, args)
        except (ValueError, TypeError, NotImplementedError, IndexError) as error:
            if isinstance(error, kind) or kind is not IndexError:
                return
        raise Mismatch("", f"these arguments should raise {kind.__name__}")

    def _entry(self, order: int, evaluation: Evaluation) -> list[Any]:
        found = self.runner.run(order, [evaluation.args[arg.name] for arg in evaluation.program.op.args])
        _compare("", evaluation, found)
        return found

    def _in_place(self, evaluation: Evaluation, seed: int) -> bool:
        op = evaluation.program.op
        results = dict(zip((output.name for output in op.outputs), evaluation.results(), strict=True))
        dtypes = {result.name: evaluation(result.node.dtype) for result in evaluation.program.results}
        for name, output in op.inplace:
            x, y = evaluation.args[name], results[output]
            if (
                isinstance(y, list)
                or (x is None) != (y is None)
                or (y and (x.shape, str(x.dtype)) != (y.value.shape, dtypes[output]))
            ):
                return False
        self.runner.seed(seed)
        copies = [each(evaluation.args[arg.name], lambda x: x.copy()) for arg in op.args]
        _compare("", evaluation, self.runner.run(0, copies, in_place=True))
        return True

    def _linked(
        self, order: int, args: Sequence[Any], outputs: Sequence[Any], weights: Sequence[Any]
    ) -> dict[str, Any]:
        sources = {"argument": args, "output": outputs, "gradient": weights}
        params = self.runner.signatures[order].params
        return {p.name: sources[p.source[0]][p.source[1]] if p.source else p.default for p in params}

    def _next(
        self, order: int, before: Evaluation, outputs: list[Any], rng: np.random.Generator
    ) -> tuple[Evaluation | None, list[Any]]:
        """The next order's evaluation, on what this one's kernel gave and on random incoming gradients."""
        wanted = {
            p.source[1]
            for p in self.runner.signatures[order].params
            if p.source and p.source[0] == "gradient"
        }
        weights = [
            each(y, lambda x: filled(Form(x.shape, str(x.dtype)), "normal", rng)) if n in wanted else None
            for n, y in enumerate(outputs)
        ]
        args = [before.args[arg.name] for arg in before.program.op.args]
        following = Evaluation(self.programs[order], self._linked(order, args, outputs, weights), before.key)
        floats = all(
            str(x.dtype) in FLOATS
            for w in weights
            for x in (w if isinstance(w, list) else [w])
            if x is not None
        )
        usable = floats and following(following.program.key) in following.program.dtypes
        refused = (check := following.failed_check()) is not None and check.kind == "Unimplemented"
        return following if usable and not refused else None, weights

    def _slopes(
        self,
        order: int,
        stages: list[tuple[Evaluation, list[Any]]],
        following: Evaluation,
        weights: list[Any],
        rng: np.random.Generator,
    ) -> bool:
        first, signature = stages[0][0], self.runner.signatures[order - 1]

        def unrounded(
            evaluation: Evaluation, found: list[Any], kept: Callable[[int], bool]
        ) -> dict[Any, Any]:
            """Shifts that turn the outputs which a kernel rounded into the formula's own."""
            params = self.runner.signatures[1].params
            wanted = evaluation.results()
            saved = [
                (p.name, p.source[1])
                for p in params
                if p.source and p.source[0] == "output" and kept(p.source[1])
            ]
            with np.errstate(invalid="ignore"):
                return {
                    (name, None): wanted[n].value - bounds.widest(found[n])
                    for name, n in saved
                    if isinstance(wanted[n], Bounded) and wanted[n].value.dtype.kind == "f"
                }

        exact_first = differences.exactly(first.program, dict(first.args), first.key, {}, {})
        base = unrounded(exact_first, stages[0][1], lambda _: True)

        def evaluate(shifts: dict[Any, Any], given: dict[Any, Any]) -> Evaluation:
            before = stages[-1][0]
            if order == 2:
                # An intermediate output moves with its inputs. A public one is an input here.
                own = {
                    (first.program.op.args[p.source[1]].name, i): s
                    for p in signature.params
                    if p.source and p.source[0] == "argument"
                    for (n, i), s in shifts.items()
                    if n == p.name
                }
                moved = differences.exactly(first.program, dict(first.args), first.key, own, {})
                hidden = unrounded(moved, stages[0][1], lambda n: first.program.op.outputs[n].intermediate)
                shifts = {
                    **base,
                    **hidden,
                    **{place: base.get(place, 0) + shift for place, shift in shifts.items()},
                }
            return differences.exactly(before.program, dict(before.args), before.key, shifts, given)

        params = self.runner.signatures[order].params
        names = [param.name for param in signature.params]
        shifts = (
            base
            if order == 1
            else {
                (p.name, None): base[names[p.source[1]], None]
                for p in params
                if p.source and p.source[0] == "argument" and (names[p.source[1]], None) in base
            }
        )
        gradients = differences.exactly(
            following.program, dict(following.args), following.key, shifts, {}
        ).results()
        targets = [
            stages[-1][0].program.op.args[output.target or 0].name
            for output in self.runner.signatures[order].outputs
        ]
        floats = {
            n: g
            for n, g in zip(targets, gradients, strict=True)
            if g is not None and all(x.value.dtype.kind == "f" for x in (g if isinstance(g, list) else [g]))
        }
        with np.errstate(all="ignore"):
            verdicts = list(differences.mismatches(evaluate, weights, floats, rng))
        for name, by_differences, by_gradient in filter(None, verdicts):
            raise Mismatch(
                "",
                f"along a random direction in `{name}`, the slope is {by_differences:.8g}, "
                f"but the gradient gives {by_gradient:.8g}",
            )
        return bool(verdicts)

    def _autograd(self, args: list[Any], weights: list[Any], following: Evaluation, seed: int) -> bool:
        assert self.paddle is not None
        if any(
            following(result.node.dtype) not in FLOATS
            for result in following.program.results
            if following(result.present)
        ):
            return False
        if not all(x.flags.c_contiguous for x in flatten(args) if isinstance(x, np.ndarray)):
            # Autograd saves what contiguous inputs give, whose sums go in another order.
            args = each(args, lambda x: x.copy())
            self.runner.seed(seed)
            linked = self._linked(1, args, self.runner.run(0, args), weights)
            following = Evaluation(following.program, linked, following.key)
        self.runner.seed(seed)
        _compare("", following, self.paddle.autograd(args, weights))
        return True

    def _infer(self, args: list[Any], outputs: list[Any], rng: np.random.Generator) -> None:
        assert self.paddle is not None
        for output, stated, actual in zip(
            self.programs[0].op.outputs, self.paddle.infer(args, rng), outputs, strict=True
        ):
            pairs = (
                zip(stated, actual, strict=True)
                if isinstance(actual, list)
                else [(stated, actual)] * (actual is not None)
            )
            for said, x in pairs:
                agrees = (
                    said
                    and len(said[0]) == x.ndim
                    and all(n in (-1, m) for n, m in zip(said[0], x.shape, strict=True))
                )
                if not agrees or said[1] != str(x.dtype):
                    raise Mismatch(
                        "",
                        f"with some extents at -1, `{output.name}` is inferred as {said}, "
                        f"but is {x.dtype} {list(x.shape)}",
                    )

    def _python_rule(self, args: dict[str, Any], seed: int) -> Evaluation:
        assert self.paddle is not None
        program = self.programs[0]
        self.runner.seed(seed)
        found, drawn = self.paddle.python_rule([args[arg.name] for arg in program.op.args])
        # A rule draws from Paddle's own generator, so the reference is given the same numbers.
        probe, evaluation = Evaluation(program, args), Evaluation(program, args)
        probe.results()
        slots = [slot for slot in probe.values if (slot[0] if isinstance(slot, tuple) else slot).op == "draw"]
        slots.sort(key=lambda slot: (slot[0].id, *slot[1:]) if isinstance(slot, tuple) else (slot.id,))
        evaluation.given = dict(zip(slots, map(bounds.exact, drawn), strict=False))
        _compare("", evaluation, found, _RULE_SLACK)
        return evaluation

    def _cpp_rule(self, evaluation: Evaluation, args: list[Any], seed: int) -> None:
        assert self.paddle is not None
        self.runner.seed(seed)
        _compare("", evaluation, self.paddle.cpp_rule(args), _RULE_SLACK)
