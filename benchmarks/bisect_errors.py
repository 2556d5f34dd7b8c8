"""How often the real bisection names a wrong commit, on simulated histories of 200.

`python -m benchmarks.bisect_errors [TIMES]`.
"""

import random
import sys
from collections import Counter

from flakebot.model.bisection import Onset
from tests.support.simulated_history import bisect
from tests.support.simulation import Commit

COMMITS = 200
# The rate before the culprit and from it on, the seconds of a trial, and the budget.
HISTORIES = {
    "0% to 5%": (0, 0.05, 0.001, 300),
    "2% to 20%": (0.02, 0.2, 0.001, 300),
    "10% to 30%": (0.1, 0.3, 0.001, 300),
    "always 10%": (0.1, 0.1, 0.001, 300),
    "10% to 50%, short of time": (0.1, 0.5, 0.5, 60),
    "always 30%, short of time": (0.3, 0.3, 0.5, 60),
}


def answers(name: str, times: int) -> Counter[str]:
    """Every commit shifts the random stream. Every other search is given a good commit."""
    before, after, seconds, budget = HISTORIES[name]
    seen: Counter[str] = Counter()
    for seed in range(times):
        culprit = random.Random(seed).randrange(1, COMMITS)
        commits = [
            Commit(before if n < culprit else after, seconds=seconds, stream=n) for n in range(COMMITS)
        ]
        result = bisect(commits, seed, budget, good=seed % 2 == 0)
        if result.first_bad:
            seen["right" if result.first_bad == str(culprit) and after > before else "wrong"] += 1
        elif result.bisection.onset is Onset.ALWAYS:
            seen["right" if after == before else "missed"] += 1
        else:
            seen["open"] += 1
    return seen


def main() -> None:
    times = int(sys.argv[1]) if sys.argv[1:] else 200
    print('| History | Right | A wrong commit | A wrong "always" | Left open |\n|---|--:|--:|--:|--:|')
    for name in HISTORIES:
        seen = answers(name, times)
        print(
            f"| {name} | {seen['right']} | {seen['wrong']} | {seen['missed']} | {seen['open']} |", flush=True
        )


if __name__ == "__main__":
    main()
