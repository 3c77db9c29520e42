"""The kernels' random numbers in NumPy. `philox.h` describes the scheme."""

import numpy as np
from numpy.typing import NDArray

_LOW = np.uint64(0xFFFFFFFF)
_HALF = np.uint64(32)


def words(seed: int, offset: int, count: int) -> NDArray[np.uint64]:
    block = np.arange((count + 3) // 4, dtype=np.uint64)
    start = np.full_like(block, offset % 2**64)
    c0, c1, c2, c3 = start & _LOW, start >> _HALF, block & _LOW, block >> _HALF
    k0, k1 = seed % 2**32, seed % 2**64 >> 32
    for _ in range(10):
        p0, p1 = c0 * np.uint64(0xD2511F53), c2 * np.uint64(0xCD9E8D57)
        c0, c1, c2, c3 = (
            p1 >> _HALF ^ c1 ^ np.uint64(k0),
            p1 & _LOW,
            p0 >> _HALF ^ c3 ^ np.uint64(k1),
            p0 & _LOW,
        )
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return np.stack([c0, c1, c2, c3], axis=1).ravel()[:count]


def draws(seed: int, offset: int, count: int, dtype: str) -> NDArray[np.float64]:
    high = words(seed, offset, count)
    if dtype == "float32":
        return ((high >> np.uint64(9)) + 0.5) / 2**23
    return ((high << np.uint64(20) | words(seed, offset + 1, count) >> np.uint64(12)) + 0.5) / 2**52
