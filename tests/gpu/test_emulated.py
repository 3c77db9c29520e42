"""The emitted .cu files, run on the CPU under AddressSanitizer. Nothing here is a result from a GPU."""

import platform

import pytest

from gpu import checks, emulation, library, strategies
from gpu.strategies import CALLS, LARGE_CALLS, Call

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the emulator's fibers are for x86-64")


@pytest.fixture(scope="module")
def built():
    return emulation.build_emulated([strategies.SPEC])


@pytest.fixture(scope="module")
def outcomes(built):
    return emulation.run(checks.strategy_calls, built, CALLS)


def assert_as_expected(call, outcomes):
    problem, launches = outcomes[str(call)]
    assert problem is None, problem
    seen = {"launches": len(launches), **(launches[0] if launches else {})}
    expected = {key: int(value) for key, value in (fact.split("=") for fact in call.expected.split())}
    assert {key: seen[key] for key in expected} == expected, launches


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_strategy(outcomes, call):
    assert_as_expected(call, outcomes)


def test_bad_indices_wide_offsets_and_the_callers_device(built):
    emulation.run(checks.indices_offsets_and_devices, built)


@pytest.mark.exhaustive
@pytest.mark.parametrize("call", LARGE_CALLS, ids=str)
def test_strategy_on_a_large_tensor(built, call):
    assert_as_expected(call, emulation.run(checks.strategy_calls, built, [call]))


@pytest.mark.exhaustive
def test_the_emulator_catches_planted_faults():
    edits = [
        ("cell.h", "__syncthreads();  // every warp's total is written", ""),
        ("row.h", "__syncthreads();  // every warp's total is written", ";"),
        ("access.h", "if (i < count) *reinterpret_cast<S*>", "if (i <= count) *reinterpret_cast<S*>"),
    ]
    faulty = emulation.build_emulated([strategies.SPEC], ["affine", "totals"], edits)
    for extents in ((255, 511), (256, 4096)):  # in tiles, and in rows
        one_warp, several = (Call("totals", "float16", (9, n), [1]) for n in extents)
        outcomes = emulation.run(checks.strategy_calls, faulty, [one_warp, several])
        assert outcomes[str(one_warp)][0] is None
        assert "Not equal" in outcomes[str(several)][0]
    with pytest.raises(emulation.Crash, match="heap-buffer-overflow"):
        emulation.run(checks.strategy_calls, faulty, [Call("affine", "float32", (7,), (7,))])


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", library.names())
def test_op_agrees_with_the_reference(name):
    result = emulation.build_emulated(library.PATHS, [name])
    problems, checked = emulation.run(checks.derived_cases, result, name)
    assert not problems, "\n".join(problems)
    assert checked["kernel"] > 0
