"""Kernels that turn a mask's stored ids into train ids in one pass. Each says whether it knew every id."""

import numpy as np

from pixmill.jit import kernel
from pixmill.raster import Array


@kernel
def by_index(stored: Array, table: Array, unknown: int, out: Array) -> bool:
    strangers = False
    for i in range(stored.size):
        value = table[stored[i]]
        strangers |= value == unknown
        out[i] = value
    return not strangers


@kernel
def by_search(stored: Array, keys: Array, values: Array, unknown: int, out: Array) -> bool:
    """For ids too wide to index a table. Masks run in long stretches of one id, so searches are few."""
    at = 0
    for i in range(stored.size):
        if keys[at] != stored[i]:
            at = int(np.searchsorted(keys, stored[i]))
            if keys[at] != stored[i] or values[at] == unknown:
                return False
        out[i] = values[at]
    return True
