"""What runs inside the sanitized process."""

import ctypes
import mmap

import numpy as np

from gpu import strategies
from gpu.emulation import launches, runner_for
from opgen.build.recipes import Options
from opgen.graph.analyse import analyse
from opgen.verify.suite import describe
from opgen.verify.tester import Tester

MAP_NORESERVE = 0x4000


def derived_cases(result, name):
    """All that `opgen test` would check on a GPU."""
    (entry,) = analyse(result.specs, [name]).entries
    tester = Tester(entry, _runner(result, name))
    outcome = tester.run(next(backend.dtypes for backend in entry.op.backends if backend.name == "gpu"))
    found = [describe(entry, failure, Options(device="gpu")) for failure in outcome.failures]
    return [f"{problem.message}\n{problem.detail}" for problem in found], outcome.checked


def _runner(result, name):
    return runner_for(result, next(built for built in result.ops if built.name == name))


def strategy_calls(result, calls):
    """For each call, what went wrong if anything did, and its launches."""
    programs, found = strategies.programs(result.specs), {}
    runners = {built.name: runner_for(result, built) for built in result.ops}
    for call in calls:
        problem = None
        try:
            strategies.check(call, programs[call.op], runners[call.op])
        except AssertionError as error:
            problem = str(error)
        found[str(call)] = problem, launches(result)
    return found


def indices_offsets_and_devices(result):
    strategies.check_indices(_runner(result, "pick"))

    # Rows that lie 2^31 elements apart, in memory of which only they are ever touched.
    gap = (1 << 31) + 8
    memory = np.frombuffer(mmap.mmap(-1, 2 * (2 * gap + 16), mmap.MAP_PRIVATE | MAP_NORESERVE), "float16")
    x = np.lib.stride_tricks.as_strided(memory, (3, 16), (2 * gap, 2))
    x[...] = np.arange(48).reshape(3, 16)
    for axis in (0, 1):
        np.testing.assert_array_equal(_runner(result, "totals").run(0, [x, [axis]])[0], x.sum(axis))

    runtime, current = ctypes.CDLL(str(result.runtime)), ctypes.c_int()
    launches(result)
    runtime.cudaSetDevice(1)
    _runner(result, "affine").run(0, [x, x])
    assert [launch["device"] for launch in launches(result)] == [0]
    runtime.cudaGetDevice(ctypes.byref(current))
    assert current.value == 1
