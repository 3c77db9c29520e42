"""Random formulas, sensible and not. Each must give files or diagnostics, and never an exception.

    python tests/ship/formula_texts.py SECONDS [FIRST_SEED]

fuzzes for that long, and prints the first formula of each kind of failure.
"""

import json
import random
import re
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

from opgen.diagnostics import SpecError
from opgen.emit import render
from opgen.graph.analyse import analyse
from opgen.spec.load import load_files

ARGS = (
    "(Tensor x, Tensor y, Tensor[] xs, Tensor maybe, float a, int n, bool flag, str mode, int[] axes, "
    "IntArray size, Scalar s, DataType dtype, str[] words, float[] weights)"
)
# A capital in braces stands for a tensor, a number, an int, a list, a bool, a dtype or a statement.
RULES = {
    "T": (
        "x | y | t | xs[{I}] | (x if maybe is None else maybe)",
        "({T} + {T}) | ({T} * {N}) | ({N} / {T}) | ({T} ** {N}) | ({T} // {T}) | ({T} % {N}) | "
        "-{T} | exp({T}) | "
        "where({T} > {T}, {T}, {N}) | where(~({T} < {N}) & isnan({T}), {N}, {T}) | clip({T}, {N}, {N}) | "
        "cast({T}, {D}) | sum({T}, {I}) | max({T}, {L}, {B}) | mean({T}) | prod({T}, {I}, keepdim={B}) | "
        "argmax({T}, {I}) | sum_to({T}, {L}) | full({L}, {N}, {D}) | full_like({T}, {N}) | "
        "arange({N}, {N}, {N}) | uniform({L}, {D}, {N}, {N}) | uniform({L}, seed={I}) | reshape({T}, {L}) | "
        "transpose({T}, {L}) | expand({T}, {L}) | squeeze({T}, {I}) | unsqueeze({T}, {L}) | "
        "concat([{T}, {T}], {I}) | stack(xs, {I}) | concat([{T} * v for v in xs], {I}) | "
        "split({T}, {I}, {I})[{I}] | take_along_axis({T}, cast({T}, int64), {I}) | {T}[{I}] | "
        "{T}[..., {I}:{I}:{I}] | {T}[None, :{I}] | ({T} if {B} else {T}) | helper({T}, {N}) | "
        "twice({T}) | maximum({T}, {T}) | stop_gradient({T}) | sum(xs) | sum([{T}, {T}])",
    ),
    "N": (
        "a | s | n | 0.5 | 0 | 1 | 2 | -0.0 | inf | nan | 1e308",
        "{I} | ({N} * {N}) | ({N} / {N}) | ({N} ** {N}) | ({N} % {N}) | sqrt({N}) | log({N}) | float({I}) | "
        "weights[{I}] | max({N}, {N}) | ({N} if {B} else {N}) | sum(weights) | round({N}) | exp({N})",
    ),
    "I": (
        "n | k | 0 | 1 | -1 | 2 | x.ndim",
        "({I} + {I}) | ({I} // {I}) | ({I} % {I}) | ({I} ** {I}) | len({L}) | {L}[{I}] | int({N}) | "
        "{T}.size | prod({L}) | min({L}) | len(xs) | {L}.index({I}) | 9223372036854775807 | abs({I})",
    ),
    "L": (
        "axes | size | x.shape | [] | [1, 0] | [-1]",
        "[{I}, {I}] | ({L} + {L}) | {L}[{I}:] | {L}[::{I}] | ({L} * {I}) | list(range({I})) | {T}.shape | "
        "sorted({L}) | list(reversed({L})) | [i + {I} for i in {L} if {B}] | ({L} if {B} else {L}) | "
        "[i * j for i, j in zip({L}, {L})] | range({I}, {I}, {I})",
    ),
    "B": (
        "flag | True | False | mode == 'm' | maybe is None",
        "{N} < {N} | ({B} and {B}) | ({B} or {B}) | (not {B}) | {I} in {L} | {L} == {L} | mode in words | "
        "{D} == {D} | is_float({D}) | any(i > {I} for i in {L}) | words[{I}] != 'é' | {I} < {I} <= {I}",
    ),
    "D": (
        "dtype | x.dtype | float32 | int64 | bool | float16",
        "wide({D}) | {T}.dtype | ({D} if {B} else {D})",
    ),
    "S": (
        "pass | t = y",
        "t = {T} | t += {T} | k = {I} | k, t = {I}, {T} | assert {B} | assert {B}, '100%s \"' | "
        "if {B}:\n>{S}\nelse:\n>{S} | if {B}:\n>{S} | if {B}:\n>raise ValueError('no') | "
        "for k in {L}:\n>{S} | for k, v in enumerate(xs):\n>t = t + v * {N} | "
        "axes.append({I}) | axes[{I}] = {I} | axes.insert({I}, {I}) | xs = [{T}, {T}] | xs.append({T}) | "
        "def helper(u, w=1):\n>if {B}:\n>>return {T}\n>return u * w",
    ),
}
SCRAPS = [
    *[
        "(",
        ")",
        "[",
        "]",
        ",",
        ":",
        ".",
        "=",
        "*",
        "-",
        "...",
        "None",
        "lambda",
        "while",
        "return",
        "not",
        "in",
        "is",
        "if",
        "else",
        "for",
        "def",
        "out",
        "maybe",
        "xs",
        "mode",
    ],
    *(
        "\n",
        "\n    ",
        "\t",
        "\\",
        "'",
        '"""',
        "#",
        "\0",
        "\f",
        "\r",
        "é",
        "\u2028",
        "\ud800",
        "1j",
        "b''",
        "f'{x}'",
    ),
    *("9" * 30, "1e999", "-9223372036854775808", "[[]]", "[None]", "[x, 1]", "''", "{}", "x.y", "1000000"),
]


def expand(rng, kind, depth, noise):
    if kind != "S" and rng.random() < noise:
        kind = rng.choice("TNILBD")
    text = rng.choice(RULES[kind][depth > 0 and rng.random() < 0.8].split(" | ")).replace(">{S}", ">{Z}")
    text = re.sub(r"\n(>+)", lambda found: "\n" + "    " * len(found[1]), text)
    return re.sub(
        r"\{([A-Z])\}",
        lambda found: expand(rng, found[1].replace("Z", "S"), depth - 1, noise).replace("\n", "\n    "),
        text,
    )


def mutated(rng, text):
    tokens = re.findall(r"\w+|\s+|.", text)
    for _ in range(rng.randint(1, 2)):
        place = rng.randrange(len(tokens))
        tokens[place : place + rng.randint(0, 2)] = [rng.choice(rng.choice([SCRAPS, tokens]))]
    return "".join(tokens)


def spec(seed):
    rng = random.Random(seed)
    noise = rng.choice([0, 0, 0.03, 0.15])
    lines = [expand(rng, "S", rng.randint(1, 3), noise) for _ in range(rng.randint(0, 2))]
    lines.append(f"out = {expand(rng, 'T', rng.randint(1, 3), noise)} + t")
    text = "\n".join(lines)
    start = "t = x\nk = 1\ndef helper(u, w):\n    return u + w\n"
    entry = {
        "op": "fuzzed",
        "args": ARGS,
        "output": "Tensor(out)",
        "optional": "maybe",
        "kernel": {"dtypes": rng.choice([["float32"], ["float16", "float64"], ["int32", "bool", "float32"]])},
        "compute": start + (mutated(rng, text) if rng.random() < 0.25 else text),
    }
    if rng.random() < 0.5:
        entry["backward"] = "auto"
    if rng.random() < 0.2:
        entry["infer_meta"] = {"require": [expand(rng, "B", 2, noise)]}
    return entry


def outcome(entry):
    """The code of the first diagnostic, or else "generated"."""
    twice = {"op": "twice", "args": "(Tensor x)", "output": "Tensor", "compute": "out = x + x"}
    text = json.dumps([entry, twice | {"kernel": entry["kernel"]}])
    specs = load_files([(Path("fuzzed.yaml"), text.encode())])
    library = analyse(specs, ["fuzzed"])
    try:
        if errors := [*specs.diagnostics, *library.diagnostics]:
            raise SpecError(errors)
        files = render(library)
    except SpecError as error:
        assert all(found.span.file == "fuzzed.yaml" and found.help for found in error.diagnostics)
        return error.diagnostics[0].code
    for kind in ("ops", "composite"):
        compile(files[f"python/opgen_ops/{kind}/fuzzed.py"], kind, "exec")
    return "generated"


class Slow(BaseException):
    pass


def main(seconds, seed=0):
    def interrupt(*_):
        raise Slow

    signal.signal(signal.SIGPROF, interrupt)
    counts, end = Counter(), time.monotonic() + seconds
    while time.monotonic() < end:
        signal.setitimer(signal.ITIMER_PROF, 10)
        try:
            counts[outcome(spec(seed))] += 1
        except (Exception, Slow) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            kind = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
            if not counts[kind]:
                print(f"seed {seed}: {kind}: {error}\n{spec(seed)['compute']!a}", flush=True)
            counts[kind] += 1
        seed += 1
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(f"{counts.total()} formulas: {dict(counts)}")
    return any(" at " in kind for kind in counts)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
