"""The gate's error rates: the real method on simulated tests. `python -m benchmarks.gate [TIMES]`."""

import sys
from dataclasses import replace

from tests.support.simulation import Commit, verdicts

CHANGES = {
    "20% on both, same seeds": (Commit(0.2), Commit(0.2), {}),
    "20% on both, no seed replays it": (Commit(0.2, stream=None), Commit(0.2, stream=None), {}),
    "the same, and the change is a note": (
        Commit(0.2, stream=None),
        Commit(0.2, stream=None),
        {"changed": ("README.md",)},
    ),
    "2% to 20%, same seeds": (Commit(0.2), Commit(0.02), {}),
    "2% to 20%, no seed replays it": (Commit(0.2, stream=None), Commit(0.02, stream=None), {}),
    "20% on both, and a new failure in 20%": (Commit(0.2, raises=0.25), Commit(0.2), {}),
}


def main() -> None:
    times = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| Change | Test | Excused | Blamed | Blocked, not blamed |\n|---|---|--:|--:|--:|")
    for name, (head, base, more) in CHANGES.items():
        for seconds, label in ((0.001, "1 ms"), (2.0, "2 s")):
            found = verdicts(replace(head, seconds=seconds), replace(base, seconds=seconds), times, **more)
            excused, blamed = found["flake"] + found["broken"], found["new-flake"] + found["regression"]
            shares = (f"{count / times:.1%}" for count in (excused, blamed, times - excused - blamed))
            print(f"| {name} | {label} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
