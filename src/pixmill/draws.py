"""Randomness as a pure function: every draw is a hash of what it is for, so it needs no state and no order."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pixmill.raster import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def key_of(*parts: object) -> np.uint64:
    """One key from a seed, an epoch, a purpose and so on."""
    return np.uint64(int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little"))


def _mix(x: Array) -> Array:
    """SplitMix64's finaliser."""
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(x ^ (x >> 31))


@dataclass(frozen=True)
class Draws:
    """Random numbers for some samples. Each sample has a key of its own, and each purpose its own stream."""

    keys: Array

    @classmethod
    def at(cls, key: np.uint64, positions: Array) -> "Draws":
        return cls(_mix(_mix(positions.astype(np.uint64) * _GOLDEN ^ key) ^ ~key))

    def __getitem__(self, rows: Array | slice) -> "Draws":
        return Draws(self.keys[rows])

    def stream(self, *purpose: object) -> "Draws":
        return Draws(self.keys ^ key_of(*purpose))

    def uniform(self, count: int) -> Array:
        """(samples, count) numbers in [0, 1)."""
        bits = _mix(self.keys + np.arange(1, count + 1, dtype=np.uint64)[:, None] * _GOLDEN)
        return ((bits >> 11).view(np.int64) * 2.0**-53).T


def shuffled(positions: Array, count: int, key: np.uint64) -> Array:
    """Entries of a random permutation of range(count), without making the rest of it."""
    if count <= 1 << 15:  # sorting hashes is exactly uniform, and quicker for few
        return _small_permutation(count, key)[positions]
    low_bits = (count - 1).bit_length() // 2
    low_mask, high_mask = (1 << low_bits) - 1, (1 << ((count - 1).bit_length() - low_bits)) - 1
    rounds = Draws.at(key, np.arange(6)).keys.reshape(3, 2)
    result, open_ = positions.astype(np.uint64), np.arange(len(positions))
    # A Feistel network permutes a power of two; repeating it walks every entry back into range.
    while len(open_):
        high, low = result[open_] >> low_bits, result[open_] & low_mask
        for first, second in rounds:
            high ^= _mix(low ^ first) & high_mask
            low ^= _mix(high ^ second) & low_mask
        result[open_] = high << low_bits | low
        open_ = open_[result[open_] >= count]
    return result.view(np.int64)


@lru_cache(maxsize=4)
def _small_permutation(count: int, key: np.uint64) -> Array:
    indices = np.arange(count, dtype=np.uint64)  # carried in the low bits, since argsort is far slower than sort
    return (np.sort(Draws.at(key, indices).keys >> 15 << 15 | indices) & 0x7FFF).view(np.int64)
