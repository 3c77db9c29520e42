"""All that needs a GPU, in one command: the tests, compute-sanitizer, and a table of speeds.

It needs PyTorch, nvcc and opgen's own dependencies, and no network. It exits with 1 if a check fails or a
speed misses its target. `--rehearse` runs the same steps on small tensors with the CPU's kernels.
"""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import gpu_checks as checks
import gpu_speed as speed
import torch

import opgen
from opgen.build import cuda
from opgen.build.builder import build
from opgen.build.recipes import Options
from opgen.diagnostics import OpgenError

PASSED, FAILED, NOT_RUN = "passed", "FAILED", "NOT RUN"
Task = tuple[str, Callable[..., Any], tuple[Any, ...]]


def sanitize(device: str, tool: str) -> list[str]:
    if device != "gpu":
        raise checks.NotRun("it needs a GPU")
    beside = cuda.toolkit(cuda.require_nvcc()).include
    folders = [os.environ.get("PATH", ""), *(str(folder / "bin") for folder in beside.parents)]
    if (program := shutil.which("compute-sanitizer", path=os.pathsep.join(folders))) is None:
        raise checks.NotRun("there is no compute-sanitizer")
    options = ["--tool", tool, "--error-exitcode", "1", *["--report-api-errors", "no"] * (tool == "memcheck")]
    done = subprocess.run(
        [program, *options, sys.executable, __file__, "--sample"],
        # PyTorch's pool would hide an access beyond a tensor's end.
        env={**os.environ, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
        capture_output=True,
        text=True,
        check=False,
        timeout=240,  # a kernel that hangs is a failure too
    )
    return [(done.stdout + done.stderr)[-3000:]] if done.returncode else []


def attempt(task: Task) -> str:
    """Says at once how it went, so that a run which is cut short still tells something."""
    name, function, args = task
    start = time.monotonic()
    try:
        problems = function(*args)
    except checks.NotRun as reason:
        print(f"{NOT_RUN} {name}: {reason}", flush=True)
        return NOT_RUN
    except Exception:
        problems = [traceback.format_exc()]
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    verdict = FAILED if problems else PASSED
    print(f"{verdict} {name} ({time.monotonic() - start:.0f} s)", *problems or (), sep="\n", flush=True)
    return verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", action="append", help="test and time only these ops")
    parser.add_argument("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 12))
    parser.add_argument("--rehearse", action="store_true", help="run on the CPU; this shows nothing of a GPU")
    parser.add_argument("--sample", action="store_true", help="run just what compute-sanitizer watches")
    given, start = parser.parse_args(), time.monotonic()
    device, shape = ("cpu", (64, 256)) if given.rehearse else ("gpu", (16384, 4096))
    place = checks.torch_device(device)
    if given.sample:
        print(*(problems := checks.each_strategy(device, large=False)), sep="\n")
        return bool(problems)
    if given.rehearse:
        print("A rehearsal on the CPU: nothing below is a result from a GPU.")
    else:
        cuda.require_device("dlpack")
        if not torch.cuda.is_available():
            raise OpgenError("this PyTorch cannot use the GPU; install a build for CUDA")
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")

    def say(text: str) -> None:
        print(f"[{time.monotonic() - start:4.0f} s] {text}", flush=True)

    with ThreadPoolExecutor() as beside:
        beside.submit(build, [checks.strategies.SPEC], Options(device=device))
        library = build(checks.LIBRARY, Options(device=device), given.op)
    names = [built.name for built in library.ops]
    say(f"built {len(names)} ops")
    cases = [number for number, case in enumerate(speed.CASES) if case.op in names]
    tools = ("memcheck", "racecheck", "synccheck")
    tasks: list[Task] = [
        *((f"compute-sanitizer {tool}", sanitize, (device, tool)) for tool in tools),
        *((check.__name__, check, (device,)) for check in checks.BEHAVIOURS),
        *((f"torch.compile of {speed.CASES[n].op}", speed.warm_up, (n, shape, place)) for n in cases),
        *((name, checks.against_reference, (device, name)) for name in names),
    ]
    for failure in library.failures:
        print(f"{FAILED} {failure.op or ''}: {failure.message}\n{failure.detail}")
    verdicts = [FAILED] * len(library.failures)
    os.environ.update(OMP_NUM_THREADS="1", TORCHINDUCTOR_COMPILE_THREADS="1")
    with ProcessPoolExecutor(given.jobs, multiprocessing.get_context("spawn")) as pool:
        verdicts += pool.map(attempt, tasks)
    # This one needs the memory that the others held.
    huge = checks.more_than_2_to_the_31_elements
    verdicts.append(attempt((huge.__name__, huge, (device,))))
    say(", ".join(f"{verdicts.count(verdict)} {verdict.lower()}" for verdict in (PASSED, FAILED, NOT_RUN)))

    ops = opgen.load(checks.LIBRARY, device=device, ops=[speed.CASES[n].op for n in cases])
    rows = [speed.measure(ops, speed.CASES[n], shape, dtype, place) for n in cases for dtype in speed.DTYPES]
    print(f"\nOn {place}, tensors of {list(shape)}:\n\n{speed.table(rows)}")
    missed = speed.misses(rows)
    print(*(f"MISSED: {miss}" for miss in missed), sep="\n")
    say("done")
    return FAILED in verdicts or (bool(missed) and not given.rehearse)


if __name__ == "__main__":
    try:
        sys.exit(int(main()))
    except OpgenError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
