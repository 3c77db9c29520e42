import pytest

from random_formulas import check


@pytest.mark.parametrize(
    "first", [0, 4, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(8, 40, 4))]
)
def test_values_and_two_derivatives_agree_with_torch(first):
    verdicts = list(check(range(first, first + 4)))
    assert verdicts and not any(verdicts), "\n\n".join(filter(None, verdicts))


@pytest.mark.exhaustive
def test_loops_over_a_list_within_a_branch():
    assert list(check([336, 370])) == [None, None]
