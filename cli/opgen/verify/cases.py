"""Derives test cases from a program: arguments that pass its checks, and a few that do not."""

import math
import random
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from opgen.graph import meta
from opgen.graph.bounds import numpy_dtype
from opgen.graph.node import TENSORS, Node, walk
from opgen.graph.program import Check, Program, meta_type
from opgen.graph.reference import Evaluation
from opgen.runtime import attributes
from opgen.runtime.meta import FLOATS, INTS
from opgen.runtime.signature import Param
from opgen.spec.defaults import default_value
from opgen.spec.dtypes import COMPUTE_DTYPES
from opgen.spec.model import Arg

Shape = tuple[int, ...]

# 0-D, empty, and either side of a vector's length; then large enough for several tiles, tasks and threads.
SMALL_SHAPES = (
    (),
    (1,),
    (0,),
    (2, 0, 3),
    (7,),
    (3, 4),
    (4, 1, 6),
    (2, 3, 5),
    (2, 4, 3, 6),
    (3, 33),
    (2, 2, 2, 3, 4),
)
LARGE_SHAPES = ((67, 130), (2, 6, 37, 50), (3, 18002), (1300, 26), (2100, 3))
FILLS = ("normal", "unit", "extremes", "ties")
LAYOUTS = ("dense", "dense", "dense", "transposed", "stepped", "offset")

_LARGEST = 400_000
_REPAIRS = 80
_BRANCH_CASES = 48


class Form(NamedTuple):
    """A tensor without its elements."""

    shape: Shape
    dtype: str


class Case(NamedTuple):
    forms: dict[str, Any]  # a Form, a list of them, None or an attribute's value
    fill: str
    seed: int
    refused: Check | None = None

    @property
    def size(self) -> int:
        tensors = [
            x for value in self.forms.values() for x in (value if isinstance(value, list) else [value])
        ]
        return sum(math.prod(x.shape) for x in tensors if isinstance(x, Form))

    def arguments(self) -> dict[str, Any]:
        rng = np.random.default_rng(self.seed)
        extents = [n for x in self.forms.values() if isinstance(x, Form) for n in x.shape]
        limit = (
            int(rng.choice([*extents, 2]))
            if self.fill != "unit"
            else min([n for n in extents if n > 1], default=1)
        )

        def made(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(made, value))
            return filled(value, self.fill, rng, limit) if isinstance(value, Form) else value

        return {name: made(value) for name, value in self.forms.items()}


def filled(form: Form, fill: str, rng: np.random.Generator, limit: int = 5) -> Any:
    """`limit` bounds ints, so that they often can serve as indices."""
    shape, dtype = form
    if dtype == "bool":
        values: Any = rng.random(shape) < 0.5
    elif dtype in INTS:
        values = rng.integers(
            -limit * (fill == "normal" and dtype != "uint8"), min(max(limit, 1), 100), shape
        )
        if fill == "extremes":
            values = np.where(rng.random(shape) < 0.2, rng.choice(np.array(INTS[dtype]), shape), values)
    elif fill in ("unit", "ties"):
        values = rng.uniform(0.02, 0.98, shape) if fill == "unit" else rng.integers(-6, 7, shape) / 2
    else:
        values = rng.standard_normal(shape) * 2
        if fill == "extremes":
            _, least, most = FLOATS[dtype]
            special = [
                np.nan,
                np.inf,
                -np.inf,
                -np.inf,
                0.0,
                -0.0,
                2.0**most,
                -(2.0**most),
                2.0**least,
                95.0,
                -110.0,
                4e4,
            ]
            values = np.where(
                rng.random(shape) < min(0.3, 12 / (np.size(values) + 1)), rng.choice(special, shape), values
            )
    return laid_out(np.asarray(values).astype(numpy_dtype(dtype)), LAYOUTS[rng.integers(len(LAYOUTS))])


def laid_out(x: Any, layout: str) -> Any:
    """The same elements, elsewhere in memory."""
    if layout == "dense" or x.ndim == 0:
        return x
    if layout == "transposed":
        return np.ascontiguousarray(x.T).T
    room = np.zeros((*x.shape[:-1], 2 * x.shape[-1] + 1), x.dtype)
    view = room[..., 1::2] if layout == "stepped" else room[..., 1 : x.shape[-1] + 1]
    view[...] = x
    return view


class Search:
    """Proposes arguments at random, then changes those that a failing check names."""

    def __init__(self, program: Program, seed: int = 0, typical: bool = False) -> None:
        """A `typical` search starts from defaults, optional inputs that are given, and equal shapes."""
        self.program, self.typical = program, typical
        self.rng = random.Random(zlib.crc32(program.op.name.encode()) + seed)
        self.args = {arg.name: arg for arg in program.op.args}
        nodes = walk([*program.nodes(), *(node for check in program.checks for node in check[:2])])
        self.branches = list(
            dict.fromkeys(n.args[0] for n in program.nodes() if n.op == "select" and not n.args[0].free)
        )
        self.constants: dict[str, list[Any]] = {name: [] for name in self.args}
        for node in nodes:
            if node.op in ("eq", "lt", "le", "gt", "ge", "index_of"):
                values = [arg.value for arg in node.args if arg.is_const]
                for leaf in walk(node.args) if values else ():
                    if leaf.op == "attr":
                        self.constants[leaf.value] += values
        self.named = {check: self._named(check) for check in program.checks}

    def _named(self, check: Check) -> list[str]:
        names = [node.value for node in walk(check[:2]) if node.op in meta.LEAVES]
        return list(dict.fromkeys(names)) or list(self.args)

    def _shape(self, base: Shape) -> Shape:
        pick, cut = self.rng, self.rng.randint(0, len(base))
        axis = pick.randrange(len(base)) if base else 0

        def changed(extent: int) -> Shape:
            return (*base[:axis], extent, *base[axis + 1 :]) if base else (extent,)

        some_ones = tuple(n if pick.random() < 0.5 else 1 for n in base)
        related = [
            base[cut:],
            base[:cut],
            base[axis : axis + 1],
            (math.prod(base[cut:]),),
            (),
            (1,),
            some_ones,
            some_ones[cut:],
        ]
        return pick.choice(
            [base] * 5 + related + [changed(1), changed(1), changed(pick.randint(1, 4)), base[:2]]
        )

    def _tensor(self, arg: Arg, base: Shape, key: str, forms: dict[str, Any]) -> Any:
        x, pick = self.program.inputs[arg.name], self.rng
        if arg.optional and pick.random() < 0.4:
            return None
        dtype = pick.choice(
            sorted(meta.possible(x.dtype, key) - {None}) * 2
            + [key] * 3 * (key in meta.possible(x.dtype, key))
        )
        if x.type == TENSORS:
            alike = pick.random() < 0.6
            return [
                Form(base if alike or not n else self._shape(base), dtype)
                for n in range(pick.choice([1, 2, 3, 3, 5]))
            ]
        first = arg is self.program.op.inputs[0] and arg.name not in forms
        return Form(base if first else self._shape(base), dtype)

    def _attribute(self, arg: Arg, base: Shape, key: str) -> Any:
        pick, type, rank = self.rng, meta_type(arg), len(base)
        if type == "place" or (arg.default is not None and pick.random() < 0.3):
            return None if type == "place" else self._converted(arg, default_value(arg))
        seen = [
            v for value in self.constants[arg.name] for v in (value if isinstance(value, tuple) else [value])
        ]
        numbers = [v for v in seen if isinstance(v, int | float) and math.isfinite(v) and abs(v) < 2**31]
        choices: dict[str | None, list[Any]] = {
            "bool": [False, True],
            "int": [*range(-rank - 1, rank + 1), 0, 1, 2, 3, *base[:3], *map(int, numbers)],
            "float": [0.0, 1.0, 0.5, 0.25, 0.3, 0.9, 1.7, 2.0, 3.0, -0.6, -2.0, 1e-3, *map(float, numbers)],
            "str": [v for v in seen if isinstance(v, str)] * 3 + ["other"],
            "dtype": [None, key, key, key, *COMPUTE_DTYPES],
        }
        choices["scalar"] = [*choices["float"], 0, 1, 2, 3, -7, *([INTS[key][1]] if key in INTS else [])]
        if type in choices:
            return self._converted(arg, pick.choice(choices[type]))
        if type == "ints" and pick.random() < 0.85:
            axes = [axis - rank * pick.randint(0, 1) for axis in pick.sample(range(rank), rank)]
            shapes = [self._shape(base), base, (-1, *base[1:]), base[::-1]]
            return list(
                pick.choice(
                    [axes, axes[:1], axes[:1], axes[:2], *shapes] if self.program.op.inputs else [base]
                )
            )
        return self._converted(
            arg, [pick.choice(choices[(type or "")[:-1]]) for _ in range(pick.choice([0, 1, 2, 2, 2, 3]))]
        )

    def _converted(self, arg: Arg, value: Any) -> Any:
        """The value as the kernel gets it: a `float` attribute has a float32's digits."""
        return (
            value if arg.type == "DataType" else attributes.convert("", Param(arg.name, arg.base_type), value)
        )

    def _proposal(self, name: str, base: Shape, key: str, forms: dict[str, Any]) -> Any:
        arg = self.args[name]
        return self._tensor(arg, base, key, forms) if arg.is_tensor else self._attribute(arg, base, key)

    def _typical(self, arg: Arg, proposal: Any, base: Shape) -> Any:
        if arg.is_tensor:
            form = proposal[0] if isinstance(proposal, list) else proposal
            return form and ([form._replace(shape=base)] * 2 if arg.is_list else form._replace(shape=base))
        if arg.default is not None and arg.type != "Place":
            return self._converted(arg, default_value(arg))
        usual = {"bool": False, "float": 0.25, "scalar": 0.25, "int": -1 if "axis" in arg.name else 0}
        return usual.get(meta_type(arg) or "", proposal)

    def _follow_requirements(self, forms: dict[str, Any]) -> None:
        for name, x in self.program.inputs.items():
            if (
                x.type != TENSORS
                and forms[name] is not None
                and (x.shape.op, x.shape.value) != ("shape_of", name)
            ):
                shape = Evaluation(self.program, forms)(x.shape)
                forms[name] = forms[name]._replace(shape=shape) if min(shape, default=0) >= 0 else forms[name]

    def find(
        self, base: Shape, key: str
    ) -> tuple[dict[str, Any] | None, tuple[dict[str, Any], Check] | None]:
        """Arguments that are accepted, and the last ones that were not, if there are any of either."""
        forms: dict[str, Any] = {}
        for name, arg in self.args.items():
            forms[name] = self._proposal(name, base, key, forms)
            if self.typical:
                forms[name] = self._typical(arg, forms[name], base)
        refused = None
        first = self.program.op.inputs[0].name if self.program.op.inputs else None
        for attempt in range(_REPAIRS):
            self._follow_requirements(forms)
            evaluation = Evaluation(self.program, forms)
            if evaluation(self.program.key) != key:
                names = [node.value for node in walk([self.program.key]) if node.op in meta.LEAVES]
            elif (check := evaluation.failed_check()) is not None:
                refused, names = (dict(forms), check), self.named[check]
            elif self._largest(evaluation) > _LARGEST:
                names = list(self.args)
            else:
                return forms, refused
            # The first input keeps the shape that was asked for, as long as changing the others may help.
            others = [name for name in names if name != first]
            name = self.rng.choice(others if others and attempt < _REPAIRS // 2 else names or list(self.args))
            if name == first and attempt >= _REPAIRS // 2:
                base = self.rng.choice([*SMALL_SHAPES, (*base, 2), (2, *base), (1, 1, *base)[-4:]])
            rest = {other: form for other, form in forms.items() if other != name}
            forms[name] = self._proposal(name, base, key, rest)
        return None, refused

    def _largest(self, evaluation: Evaluation) -> int:
        shapes = [
            r.node.shape for r in self.program.results if r.node.type != TENSORS and evaluation(r.present)
        ]
        sizes = [math.prod(evaluation(shape)) for shape in shapes]
        return max([*sizes, Case(dict(evaluation.args), "", 0).size // 3])

    def cases(
        self, dtypes: Sequence[str], shapes: Sequence[Shape] = SMALL_SHAPES + LARGE_SHAPES
    ) -> list[Case]:
        """The smallest first, so that the first to fail is the easiest to read."""
        return sorted(self._cases(dtypes, shapes), key=lambda case: (case.refused is not None, case.size))

    def _cases(self, dtypes: Sequence[str], shapes: Sequence[Shape]) -> Iterator[Case]:
        refusals: dict[Check, dict[str, Any]] = {}
        taken: set[tuple[Any, ...]] = set()
        covered: set[tuple[Node, bool]] = set()
        plan = [(shape, key, True) for key in dtypes for shape in shapes]
        plan += [
            (self.rng.choice(SMALL_SHAPES[4:]), self.rng.choice(dtypes), False)
            for _ in range(6 * _BRANCH_CASES)
        ]
        extra = fruitless = 0
        for number, (shape, key, always) in enumerate(plan):
            if not always and fruitless > 40:
                break
            forms, refused = self.find(shape, key)
            if refused:
                refusals.setdefault(refused[1], refused[0])
            fruitless += not always
            if forms is None:
                continue
            evaluation = Evaluation(self.program, forms)
            path = tuple(bool(evaluation(branch)) for branch in self.branches)
            sides = set(zip(self.branches, path, strict=True))
            new = not always and (
                not sides <= covered or (extra < _BRANCH_CASES and (path not in taken or extra < 8))
            )
            if always or new:
                # Extremes can hide a branch's values, so those cases do not count towards covering it.
                fill = FILLS[(number + number // len(shapes)) % len(FILLS)] if always else FILLS[extra % 2]
                if not always:
                    taken.add(path)
                    covered |= sides
                    extra, fruitless = extra + 1, 0
                yield Case(forms, fill, self.rng.getrandbits(31))
        for check, forms in refusals.items():
            if (case := Case(forms, "unit", 0, check)).size < _LARGEST:
                yield case
