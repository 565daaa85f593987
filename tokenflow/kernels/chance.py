"""Random numbers without state: the same seed and turn give the same number on any machine."""

import numpy as np

from tokenflow.kernels.jit import Word, kernel

STEP = np.uint64(0x9E3779B97F4A7C15)  # what each turn adds to the seed


@kernel
def uniform(seed: Word, turn: int) -> float:
    """A number from 0 up to 1: the output of SplitMix64 after `turn` steps."""
    bits = seed + np.uint64(turn) * STEP
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ bits >> np.uint64(31)) >> np.uint64(11)) * 2.0**-53
