"""The digest of a large array is made from sums, and must still notice what rounding does."""

import numpy as np
import pytest

from flakebot.probe.tracing.arrays import NumPy


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_small_changes_to_a_large_array_change_its_digest(dtype):
    dice = np.random.default_rng(0)
    values = dice.normal(size=100_003).astype(dtype)
    digest = NumPy(values).crc
    assert NumPy(values.copy()).crc == digest
    assert NumPy(-values).crc != digest
    for up, down in [(0, -1), *dice.choice(len(values), (50, 2), replace=False)]:
        nudged, swapped = values.copy(), values.copy()
        nudged[[up, down]] = np.nextafter(values[[up, down]], np.array([9, -9], dtype))
        swapped[[up, down]] = values[[down, up]]
        assert digest not in (NumPy(nudged).crc, NumPy(swapped).crc)
