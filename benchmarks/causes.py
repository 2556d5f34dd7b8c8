"""Triages the labelled cases on fresh seeds, and prints the table of true against named causes."""

import statistics
import sys
import tempfile
from collections import Counter, defaultdict

from tests.cases.catalogue import CASES
from tests.cases.threads import BY_CHANCE


def names(causes):
    return " + ".join(f"`{cause}`" for cause in sorted(causes)) or "none"


table, seconds, verdicts = defaultdict(Counter), [], 0
for case in (case for case in CASES + BY_CHANCE if len(sys.argv) == 1 or case.name in sys.argv):
    with tempfile.TemporaryDirectory() as folder:
        result = case.triage(
            case.project(folder), "--budget", 10 if case.verdict == "not-reproduced" else 60
        ).result
    right = (
        case.causes <= set(result["causes"]) <= case.causes | case.may and result["verdict"] == case.verdict
    )
    print(
        case.name,
        result["verdict"],
        result["causes"],
        f"{result['seconds']:.1f} s",
        "" if right else "WRONG",
        file=sys.stderr,
    )
    table[names(case.causes)][names(result["causes"])] += 1
    verdicts += result["verdict"] == case.verdict
    seconds.append(result["seconds"])

print("| True | Cases | Named |\n|---|---|---|")
for true, named in sorted(table.items()):
    found = "; ".join(f"{what} ({count})" for what, count in named.most_common())
    print(f"| {true} | {named.total()} | {found} |")
print(f"\nVerdicts right: {verdicts}/{len(seconds)}. Median time: {statistics.median(seconds):.1f} s.")
