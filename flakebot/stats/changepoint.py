"""Where in a row of commits a failure rate rose, and which trials would tell the most about that.

One commit raises the rate from an unknown `low` to an unknown `high`, which is the last commit's. Or none
does. Both rates lie on a grid, so every sum is exact.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from flakebot.model.trial import Tally

Floats = NDArray[np.float64]

_ODDS = np.array([1e-9, *(2 ** (step / 2) for step in range(-28, 15)), 1e9])
"""From never to always."""
_RATES = _ODDS / (1 + _ODDS)
_LOG_FAILS, _LOG_PASSES = np.log(_RATES), np.log1p(-_RATES)
LEAST_RISE = 2
"""In the odds of failing. Without such a floor, no count could show that there was no rise."""
# Histories have more than one step. So this share of the commits may lie below `low`, or above `high`.
_STRAYS = 0.05
_TINY = 1e-300


def _shares(weights: Floats) -> Floats:
    """Each row sums to 1, or stays empty."""
    shares: Floats = weights / np.maximum(weights.sum(axis=-1, keepdims=True), _TINY)
    return shares


def _pair_prior() -> Floats:
    """By `high`, then `low`. Half of the belief is that the test never failed before."""
    lower = (_ODDS[:, None] >= 0.999 * LEAST_RISE * _ODDS[None, :]).astype(float)
    lower[:, 0] *= np.maximum(lower[:, 1:].sum(axis=1), 1)
    return _shares(lower) / len(_ODDS)


_LOG_PAIRS = np.log(_pair_prior() + _TINY)
_BELOW, _ABOVE = _shares(np.tri(len(_ODDS))), _shares(np.tri(len(_ODDS)).T)


class Belief:
    def __init__(self, tallies: Sequence[Tally], prior: Sequence[float]) -> None:
        """Oldest first. `prior[i]` is for commit `i` having raised the rate, and `prior[0]` for no rise."""
        tried = [i for i, tally in enumerate(tallies) if tally.runs]
        logs = np.array([tallies[i].failures * _LOG_FAILS + tallies[i].passes * _LOG_PASSES for i in tried])
        fits = np.exp(logs - logs.max(axis=1, keepdims=True))
        strays = np.array([[_STRAYS * (i < len(tallies) - 1)] for i in tried])
        as_low, as_high = (
            np.log((1 - strays) * fits + strays * _times(fits, way.T) + _TINY) for way in (_BELOW, _ABOVE)
        )

        # The counts cannot tell apart the commits between two that were tried: those share a row.
        nothing = np.zeros((1, len(_ODDS)))
        before = np.vstack([nothing, as_low.cumsum(axis=0)])
        after = np.vstack([as_high[::-1].cumsum(axis=0)[::-1], nothing])
        joint = after[:, :, None] + before[:, None, :] + _LOG_PAIRS
        flat = after[0] - math.log(len(_ODDS))
        top = max(joint.max(), flat.max())
        pairs, rows = np.exp(joint - top), np.searchsorted(tried, range(len(tallies)))
        high, low = pairs.sum(axis=2)[rows], pairs.sum(axis=1)[rows]
        high[0] = np.exp(flat - top)

        self.chances = _shares(np.array(prior) * (high.sum(axis=1) + _TINY))
        """In the order of `prior`."""
        self._high, self._low = _shares(high), _shares(low)

    def rates(self, first_bad: int) -> tuple[float, float]:
        """Those to expect before that commit and from it on, if it is the one."""
        return float(self._low[first_bad] @ _RATES), float(self._high[first_bad] @ _RATES)

    def information(self, runs: int) -> Floats:
        """For each commit, the bits that so many more trials of it are expected to give about the answer."""
        high, low, weights = (
            _times(self._high, _outcomes(runs)),
            _times(self._low, _outcomes(runs)),
            self.chances,
        )

        def mixed(if_bad: Floats, if_good: Floats) -> Floats:
            """A commit is bad under the answers up to itself, and good under the later ones."""
            sums: Floats = if_bad.cumsum(axis=0) + if_good.sum(axis=0) - if_good.cumsum(axis=0)
            return sums

        foreseen = _entropy(mixed(weights[:, None] * high, weights[:, None] * low))
        bits: Floats = foreseen - mixed(weights * _entropy(high), weights * _entropy(low))
        return bits.clip(0)


@cache
def _outcomes(runs: int) -> Floats:
    """For each rate, the chance of each count of failures. Counts that say much the same are joined."""
    failures = np.arange(runs + 1)
    log_factorials = np.concatenate([[0.0], np.log(failures[1:]).cumsum()])
    ways = log_factorials[-1] - log_factorials - log_factorials[::-1]
    chances = np.exp(ways + np.outer(_LOG_FAILS, failures) + np.outer(_LOG_PASSES, runs - failures))
    return np.add.reduceat(chances, np.unique(np.ceil(_RATES * runs - 1e-3)).astype(int), axis=1)


def _times(left: Floats, right: Floats) -> Floats:
    """Not `@`, whose threads go on spinning beside the trials."""
    product: Floats = np.einsum("ij,jk", left, right)
    return product


def _entropy(chances: Floats) -> Floats:
    bits: Floats = -(chances * np.log2(np.maximum(chances, _TINY))).sum(axis=-1)
    return bits
