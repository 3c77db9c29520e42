"""Timings as text, JSON and a plot."""

import json
import platform
from collections.abc import Iterator, Sequence
from pathlib import Path

from opgen.verify.bench import OURS, Timing
from opgen.verify.timing import geometric_mean


def line(timing: Timing) -> str:
    ours = []
    for target, seconds in timing.ours.items():
        ratio = f"{timing.ratio(target):.2f}x, " if timing.peers else ""
        ours.append(f"{target} {seconds * 1e6:.1f} us ({ratio}{timing.copy / seconds:.0%} of copy)")
    peers = [f"{name} {seconds * 1e6:.1f} us" for name, seconds in timing.peers.items()]
    peers += [f"{name} left out: {why}" for name, why in timing.left_out.items()]
    case = f"{timing.op} {timing.direction} {timing.dtype} {timing.case}, {timing.threads} thread(s)"
    return f"{case}: {', '.join(ours)} | {', '.join(peers) or 'no peer'}"


def ratios(timings: Sequence[Timing], target: str, direction: str) -> list[tuple[float, Timing]]:
    found = [(t.ratio(target) or 0, t) for t in timings if t.direction == direction and t.ratio(target)]
    return sorted(found, key=lambda pair: pair[0])


def summary(timings: Sequence[Timing]) -> Iterator[str]:
    for target in OURS:
        for direction in ("forward", "backward"):
            if found := ratios(timings, target, direction):
                (least, worst), mean = found[0], geometric_mean([ratio for ratio, _ in found])
                yield (
                    f"{target} {direction}: {mean:.2f}x the fastest peer over {len(found)} cases (geometric "
                    f"mean); worst {least:.2f}x, {worst.op} {worst.dtype} {worst.case}"
                )


def write_json(timings: Sequence[Timing], path: Path) -> None:
    rows = [{**t._asdict(), "ratios": {target: t.ratio(target) for target in t.ours}} for t in timings]
    path.write_text(json.dumps({"machine": platform.platform(), "timings": rows}, indent=1) + "\n")


def plot(timings: Sequence[Timing], path: Path) -> None:
    from matplotlib.figure import Figure

    ops = sorted({t.op for t in timings}, reverse=True)
    figure = Figure(figsize=(10, 1.5 + 0.17 * len(ops)), layout="constrained")
    for axes, direction in zip(figure.subplots(1, 2, sharey=True), ("forward", "backward"), strict=True):
        for target, marker in zip(OURS, "ox", strict=True):
            found = ratios(timings, target, direction)
            axes.plot([r for r, _ in found], [ops.index(t.op) for _, t in found], marker, ms=3, label=target)
        axes.set(xscale="log", title=direction, xlabel="times as fast as the fastest peer")
        axes.set_yticks(range(len(ops)), ops, fontsize=7)
        axes.axvline(1, color="grey")
        axes.axvline(2, color="grey", linestyle=":")
        axes.legend()
    figure.savefig(path, dpi=80)
