"""Hostile sizes, each in a process whose memory and processor time are capped."""

import resource
import subprocess
import sys

import pytest

ENTRY = "- op: a\n  args: (Tensor x)\n  output: Tensor\n"
LAUGHS = "- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(20))
CASES = {
    "size": (lambda: "#" * (9 << 20), "yaml-limit"),
    "flow-nesting": (lambda: "[" * 1_000_000, "yaml-limit"),
    "block-nesting": (lambda: "- " * 1_000_000, "yaml-limit"),
    "values": (lambda: "[" + "1," * 2_000_000 + "]", "yaml-limit"),
    "aliases": (lambda: LAUGHS, "yaml-limit"),
    "alias-chain": (
        lambda: "- &a0 [x]\n" + "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(5000)),
        "yaml-limit",
    ),
    "merge-loop": (lambda: "- &a {<<: *a}", "yaml-limit"),
    "aliased-text": (lambda: f"- &a {'x' * 100_000}\n" + "- *a\n" * 10_000, "yaml-limit"),
    "brackets": (lambda: ENTRY.replace("x)", "x, int n = " + "(" * 5000 + ")" * 5001), "default-type"),
    "long-value": (lambda: ENTRY.replace("Tensor x", "Tensor x, " * 500_000), "yaml-limit"),
    "blanks": (lambda: ENTRY + "  optional: x" + " " * 15_000 + "y, ,\n", "unknown-name"),
    "quotes": (lambda: ENTRY.replace("x)", 'x, str s = "' + '\\"' * 7000 + ")"), "signature-syntax"),
    "mistakes": (lambda: ENTRY + "".join(f"  key{n}: 1\n" for n in range(100_000)), "yaml-limit"),
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))


SLOW = ("values", "mistakes")


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=[pytest.mark.exhaustive] * (c in SLOW)) for c in CASES]
)
def test_refused_within_the_caps(spec, case):
    make, code = CASES[case]
    spec.write_text(make())
    command = [sys.executable, "-m", "opgen", "check", "--specs-only"]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    assert (result.returncode, f"error[{code}]" in result.stdout) == (1, True), result.stderr[-500:]
