"""Checks a gradient's formula against finite differences of the formula that it belongs to."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opgen.graph.bounds import Bounded
from opgen.graph.program import Program
from opgen.graph.reference import Evaluation

_STEP = 1e-6
_TOLERANCE = 2e-5

# Evaluates a program in float64, with shifts added to its inputs and some nodes held still.
Evaluate = Callable[[dict[Any, Any], dict[Any, Any]], Evaluation]


def _items(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def exactly(
    program: Program,
    args: dict[str, Any],
    key: tuple[int, int],
    shifts: dict[Any, Any],
    given: dict[Any, Any],
) -> Evaluation:
    evaluation = Evaluation(program, args, key)
    evaluation.rounding, evaluation.shifts, evaluation.given = False, shifts, given
    return evaluation


def mismatches(
    evaluate: Evaluate, weights: list[Any], gradients: dict[str, Any], rng: np.random.Generator
) -> Iterator[tuple[str, float, float] | None]:
    """For each input: its name, with the slope along a random direction by differences and by its gradient.

    None stands for an input on which they agree. One at a kink, or with no finite slope, is passed over.
    """
    base = evaluate({}, {})
    base.results()
    held = {
        slot: value
        for slot, value in base.values.items()
        if (slot[0] if isinstance(slot, tuple) else slot).op == "stop_gradient"
    }

    def terms(shifts: dict[Any, Any]) -> Any:
        pairs = [
            pair
            for ys, ws in zip(evaluate(shifts, held).results(), weights, strict=True)
            if ws is not None
            for pair in zip(_items(ys), _items(ws), strict=True)
        ]
        return np.concatenate(
            [np.zeros(0), *(np.ravel(y.value * np.asarray(w, np.float64)) for y, w in pairs)]
        )

    middle = terms({})
    # A quotient's own rounding error must fit within the tolerance.
    weight = sum(float(np.sum(np.abs(np.asarray(w, np.float64)))) for ws in weights for w in _items(ws))
    floor = max(1e-6, 1e-15 * weight / _STEP / _TOLERANCE)
    for name, found in gradients.items():
        for index, gradient in enumerate(_items(found)):
            assert isinstance(gradient, Bounded)
            direction = rng.standard_normal(gradient.value.shape)
            place = (name, index if isinstance(found, list) else None)
            ahead, behind = (
                float(np.sum(terms({place: sign * _STEP * direction}) - middle)) / _STEP * sign
                for sign in (1, -1)
            )
            slope = float(np.sum(gradient.value * direction))
            scale = (
                float(np.sum(np.abs(gradient.value * direction)))
                + 1e-3 * float(np.sum(np.abs(middle)))
                + 1e-6
            )
            scale = max(scale if np.isfinite(scale) else 0, abs(ahead), floor)
            if (
                np.isfinite(ahead + behind)
                and abs(ahead - behind) <= 10 * _TOLERANCE * scale
                and direction.size
            ):
                wrong = not abs((ahead + behind) / 2 - slope) <= _TOLERANCE * scale + abs(ahead - behind)
                # Across a jump, as at a tie, the quotient shrinks as the step grows.
                further = float(np.sum(terms({place: 8 * _STEP * direction}) - middle)) if wrong else 0
                if wrong and abs(further / (8 * _STEP)) < abs(ahead) / 4:
                    continue
                yield (name, (ahead + behind) / 2, slope) if wrong else None
