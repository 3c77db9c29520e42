"""Makes random well-typed formulas, and runs the same text on PyTorch as plain Python.

    python tests/random_formulas.py FIRST LAST

compiles the formulas of those seeds and compares values and two orders of gradients.
"""

import math
import random
import sys
import tempfile
import textwrap
from pathlib import Path

import torch

import opgen

# Extents (a, b, c): small, with a 1 that broadcasts, large enough for tiles and threads, and empty.
EXTENTS = [(2, 3, 4), (5, 1, 18), (3, 37, 130), (2, 0, 4)]
SHAPES = ["abc", "abc", "abc", "bc", "c", "a1c", "ab1", "", "1b1"]
SIGNATURE = "(Tensor x, Tensor y, Tensor z, Tensor[] items, Tensor index, float alpha, int axis, bool flag)"


def _reduction(function):
    def reduce(x, axis=None, keepdim=False):
        if isinstance(x, list):
            return sum(x)
        axes = list(range(x.ndim)) if axis is None else [axis] if isinstance(axis, int) else list(axis)
        rank = max(x.ndim, 1)
        assert len({axis % rank for axis in axes}) == len(axes) and all(-rank <= a < rank for a in axes)
        return function(x, axes, keepdim) if x.ndim else x

    return reduce


def _product(x, axes, keepdim):
    for axis in sorted((axis % x.ndim for axis in axes), reverse=True):
        x = x.prod(axis, keepdim)
    return x


def _take(x, index, axis):
    assert ((-x.shape[axis] <= index) & (index < x.shape[axis])).all()
    return torch.take_along_dim(x, index % max(x.shape[axis], 1), axis)


def _split(x, parts, axis):
    assert x.shape[axis] % parts == 0 and x.shape[axis]
    return list(x.chunk(parts, axis))


def _both(function):
    return lambda a, b: function(a, b if torch.is_tensor(b) else torch.tensor(b, dtype=a.dtype))


_SAME = (
    "abs exp expm1 log log1p sqrt rsqrt tanh sigmoid erf sin cos floor ceil round sign where stack unsqueeze"
)
WORDS = {
    **{name: getattr(torch, name) for name in _SAME.split()},
    "sum": _reduction(torch.sum),
    "mean": _reduction(torch.mean),
    "max": _reduction(torch.amax),
    "min": _reduction(torch.amin),
    "prod": _reduction(_product),
    "argmax": lambda x, axis, keepdim: x.argmax(axis, keepdim),
    "argmin": lambda x, axis, keepdim: x.argmin(axis, keepdim),
    "maximum": _both(torch.maximum),
    "minimum": _both(torch.minimum),
    "clip": torch.clamp,
    "cast": lambda x, dtype: x.to(dtype),
    "stop_gradient": torch.detach,
    "reshape": lambda x, shape: x.reshape(list(shape)),
    "transpose": lambda x, order: x.permute(list(order)),
    "expand": lambda x, shape: x.expand(list(shape)),
    "concat": torch.cat,
    "split": _split,
    "take_along_axis": _take,
    "arange": torch.arange,
    "full_like": torch.full_like,
}

# {a}, {b} and {c} are float tensors, {k} an axis and {r} a reduction's arguments. Steps are moved off round
# numbers, so that a rounding cannot decide which side of one a value is on.
TEMPLATES = {
    "{a} + {b}": 6,
    "{a} - {b}": 3,
    "{a} * {b}": 7,
    "{a} / (abs({b}) + 0.5)": 3,
    "{a} * alpha - 0.25": 2,
    "-{a}": 1,
    "tanh({a}) ** 2 + sin({b}) ** 3": 1,
    "(abs({a}) + 0.5) ** tanh({b})": 1,
    "(abs({a}) + 0.5) ** alpha": 1,
    "exp(tanh({a}))": 2,
    "expm1(-abs({a}))": 1,
    "log({a} * {a} + 0.5)": 2,
    "log1p({a} * {a})": 1,
    "sqrt({a} * {a} + 0.25)": 1,
    "rsqrt({a} * {a} + 0.25)": 1,
    "sigmoid({a})": 1,
    "erf({a})": 1,
    "cos({a})": 1,
    "floor({a} + 0.137) * {b} + ceil({a} + 0.291)": 1,
    "round({a} + 0.137) + sign({a} + 0.137) * {b}": 1,
    "maximum({a}, {b})": 1,
    "minimum({a}, 0.3)": 1,
    "clip({a}, -0.713, 0.913)": 1,
    "where({a} > {b} + 0.137, {b}, {c})": 2,
    "where(({a} < 0.137) & ~({b} >= 0.713) | ({c} > 1.137), {a}, 0.5)": 1,
    "{a} * ({b} > 0.137)": 1,
    "stop_gradient({a}) * {b}": 1,
    "{a} if flag else {b}": 3,
    "{a} * 2 if z is None else {a} * z": 2,
    "{a} if {b}.ndim > 1 and not flag else {c} + {a}": 1,
    "sum({a}{r})": 4,
    "mean({a}{r})": 3,
    "max({a}{r})": 2,
    "min({a}{r})": 1,
    "prod(1 + 0.1 * tanh({a}){r})": 1,
    "{a} - mean({a}, {k}, keepdim=True)": 3,
    "{a} * rsqrt(sum({a} * {a}, {k}, keepdim=True) + 1)": 2,
    "exp(tanh({a})) / sum(exp(tanh({a})), {k}, keepdim=True)": 2,
    "tanh({a}) - log(sum(exp(tanh({a})), {k}, keepdim=True))": 1,
    "{a} + argmax(x, {k}, keepdim=True)": 1,
    "take_along_axis({a}, argmin(x, {k}, keepdim=True), {k})": 1,
    "take_along_axis({a}, index, -1)": 1,
    "{a} * arange({a}.shape[-1])": 1,
    "{a} + cast(arange({a}.shape[-2])[:, None] < arange({a}.shape[-1]), x.dtype)": 1,
    "full_like({a}, alpha) * {b}": 1,
    "reshape({a}, [-1])": 1,
    "reshape({a}, {b}.shape)": 1,
    "reshape({a}, [-1, {a}.shape[-1]])": 1,
    "reshape(tanh(reshape({a}, [-1, 2])), {a}.shape)": 1,
    "transpose({a}, [d for d in range({a}.ndim)][::-1])": 2,
    "transpose({a}, [1, 2, 0])": 1,
    "expand({a}, {b}.shape)": 1,
    "unsqueeze({a}, {k})": 1,
    "{a}[..., 1:]": 1,
    "{a}[..., :2] * {a}[..., -2:]": 1,
    "{a}[:, ::2]": 1,
    "{a}[0]": 1,
    "{a}[..., -1, None]": 1,
    "concat([{a}[..., 1:], -{a}[..., :1]], -1)": 1,
    "concat([{a}, {b}], {k})": 2,
    "concat(split({a}, 2, -1)[::-1], -1)": 1,
    "split({a}, 2, -1)[0] * split({a}, 2, -1)[1]": 1,
    "stack([{a}, {b}], {k})": 1,
    "sum([t * {a} for t in items])": 1,
    "mean(stack([tanh(t) for t in items], 0), 0)": 1,
    "concat([t * i + {a} for i, t in enumerate(items)], {k})": 1,
    "items[-1] * {a}": 1,
}


def run(lines, arguments):
    names = {**WORDS, **arguments}
    exec("\n".join(lines), names)
    return names


class Formula:
    def __init__(self, seed):
        self.seed, self.name = seed, f"formula{seed}"
        pick = random.Random(seed)
        self.dtype = "float32" if seed % 4 == 3 else "float64"
        self.shapes = {
            "x": "abc",
            "y": pick.choice(SHAPES),
            "z": pick.choice(SHAPES),
            "items": pick.choice(SHAPES[2:]),
        }
        self.axis = pick.choice([-1, 0, 1, -2])
        self.lines, pool = [], ["x", "y"]
        trials = [self.arguments(0, flag, given) for flag in (False, True) for given in (False, True)]
        trials += [self.arguments(1, True, True), self.arguments(2, False, True)]
        for _ in range(pick.randint(2, 7)):
            name = f"v{len(self.lines)}"
            while True:
                line = f"{name} = {self._expression(pick, pool)}"
                try:
                    results = [run([line], names) for names in trials]
                except (RuntimeError, IndexError, AssertionError, ValueError):
                    continue
                if all(names[name].numel() < 100_000 and names[name].ndim < 6 for names in results):
                    break
            trials = results
            self.lines.append(line)
            pool.append(name)
        self.outputs = ["out", "other"][: pick.choice([1, 1, 2])]
        self.lines.append(
            f"out = {pool[-1]} + sum(x) * alpha" if pick.random() < 0.1 else f"out = {pool[-1]} * 1"
        )
        self.lines += [f"other = {pick.choice(pool)}"] * (len(self.outputs) > 1)

    @staticmethod
    def _expression(pick, pool):
        (template,) = pick.choices(list(TEMPLATES), list(TEMPLATES.values()))
        axes = pick.choice(["-1", "0", "1", "axis", "axis", "[0, -1]", "[1, 2]", "None"])
        keepdim = pick.choice(["True", "True", "False", "flag"])
        a = pool[-1] if pick.random() < 0.75 else pick.choice(pool)
        k = pick.choice(["-1", "-1", "0", "1", "axis"])
        return template.format(
            a=a, b=pick.choice(pool), c=pick.choice(pool), k=k, r=f", {axes}, keepdim={keepdim}"
        )

    def arguments(self, extents, flag, given):
        generator = torch.Generator().manual_seed(self.seed + extents)
        sizes = dict(zip("abc1", (*EXTENTS[extents], 1), strict=True))

        def tensor(name):
            shape = [sizes[letter] for letter in self.shapes[name]]
            values = torch.randn(shape, generator=generator, dtype=torch.float32).double()
            # Every other input is laid out in reverse, which makes it strided.
            order = list(range(values.ndim))[::-1]
            return (
                values.permute(order).contiguous().permute(order)
                if (self.seed + extents + len(name)) % 2
                else values
            )

        return {
            "x": tensor("x"),
            "y": tensor("y"),
            "z": tensor("z") if given else None,
            "items": [tensor("items") for _ in range(1 + (extents + self.seed) % 3)],
            "index": torch.randint(-1, 1, (sizes["a"], sizes["b"], 3), generator=generator),
            "alpha": 0.75,
            "axis": self.axis,
            "flag": flag,
        }

    def spec(self):
        return (
            f"- op: {self.name}\n  args: {SIGNATURE}\n"
            f"  output: {', '.join(f'Tensor({name})' for name in self.outputs)}\n  optional: z\n"
            f"  infer_meta:\n    require: [index.dtype == int64]\n  kernel:\n    dtypes: [{self.dtype}]\n"
            f"  compute: |\n{textwrap.indent(chr(10).join(self.lines), '    ')}\n  backward: auto\n"
        )

    def derivatives(self, function, arguments, dtype):
        """The outputs, the gradients of a weighted sum of them, and those of a weighted sum of these."""

        def leaf(x):
            if isinstance(x, list):
                return list(map(leaf, x))
            return (
                x.detach().to(dtype).requires_grad_() if torch.is_tensor(x) and x.is_floating_point() else x
            )

        arguments = {name: leaf(value) for name, value in arguments.items()}
        inputs = [
            x for x in (arguments["x"], arguments["y"], arguments["z"], *arguments["items"]) if x is not None
        ]
        found = {}
        results = function(arguments)
        for order in ("value", "gradient", "second derivative"):
            found |= {(order, number): result.detach().double() for number, result in enumerate(results)}
            weights = [
                torch.cos(torch.arange(y.numel(), dtype=dtype) + n).reshape(y.shape)
                for n, y in enumerate(results)
            ]
            # The square makes each incoming gradient depend on the inputs too.
            loss = sum(
                (y * w + 0.1 * y * y * (order == "value")).sum()
                for y, w in zip(results, weights, strict=True)
            )
            if order != "second derivative":
                loss = loss + 0 * sum(x.sum() for x in inputs) + 0 * (inputs[0] ** 2).sum()
                results = torch.autograd.grad(loss, inputs, create_graph=order == "value")
        return found

    def mismatches(self, op):
        def compiled(arguments):
            results = op(**arguments)
            return list(results) if isinstance(results, tuple) else [results]

        def plain(arguments):
            names = run(self.lines, arguments)
            return [names[name] for name in self.outputs]

        dtype, self.compared = getattr(torch, self.dtype), 0
        for extents, flag, given in [
            (0, False, False),
            (0, True, True),
            (1, True, False),
            (2, False, True),
            (3, True, True),
        ]:
            arguments = self.arguments(extents, flag, given)
            try:
                wanted = self.derivatives(plain, arguments, torch.float64)
                rough = self.derivatives(plain, arguments, dtype)
            except (RuntimeError, IndexError, AssertionError, ValueError):
                continue  # The formula does not take these shapes.
            if not all(x.isfinite().all() for x in wanted.values()):
                continue
            self.compared += 1
            found = self.derivatives(compiled, arguments, dtype)
            for key, x in wanted.items():
                scale = float(x.abs().max()) + 1 if x.numel() else 0
                own = float((rough[key] - x).abs().max()) if x.numel() else 0
                allowed = scale * (1e-9 if self.dtype == "float64" else 2e-5) + 10 * own
                error = (
                    math.inf
                    if found[key].shape != x.shape
                    else float((found[key] - x).abs().max())
                    if x.numel()
                    else 0
                )
                if not error <= allowed:
                    case = f"{EXTENTS[extents]}, flag={flag}, z given={given}"
                    yield f"{key} is off by {error:.3g} (of {scale:.3g}) for {case}"
                    break


def check(seeds):
    """For each formula that PyTorch can evaluate: None, or how it fails to build, raises or differs."""
    with tempfile.TemporaryDirectory() as folder:
        for formula in map(Formula, seeds):
            path = Path(folder, f"{formula.name}.yaml")
            path.write_text(formula.spec())
            try:
                problem = next(formula.mismatches(opgen.load(path)[formula.name]), None)
            except Exception as error:
                problem = f"{type(error).__name__}: {error}"
            if problem:
                heading = f"seed {formula.seed}: {problem}\n{formula.shapes}, axis={formula.axis}"
                yield "\n".join([heading, *formula.lines])
            elif formula.compared:
                yield None


if __name__ == "__main__":
    first, last = map(int, sys.argv[1:])
    passed = failed = 0
    for message in check(range(first, last + 1)):
        passed, failed = passed + (not message), failed + bool(message)
        print(f"\n{message}\n" if message else ".", end="", flush=True)
    print(f"\n{passed} passed, {failed} failed, {last + 1 - first - passed - failed} had no finite case")
    sys.exit(bool(failed))
