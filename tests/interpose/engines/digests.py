"""Seeded inputs, and results as short lines that two runs can be compared by."""

import hashlib

import numpy as np


def numbers(*shape, seed=0):
    """Small whole numbers, whose sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape, np.int8).astype(np.float32)


def show(label, array):
    print(label, array.shape, hashlib.sha256(np.ascontiguousarray(array)).hexdigest()[:16], flush=True)
