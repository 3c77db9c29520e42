import pytest

import opgen
from compiler.making import FIVE, SPECS


@pytest.fixture(scope="session")
def five():
    import torch  # noqa: F401  (so that calls on its tensors take the direct path)

    return opgen.load(SPECS, ops=FIVE)


@pytest.fixture(scope="session")
def five_in_paddle():
    return opgen.load(SPECS, "paddle", ops=FIVE)
