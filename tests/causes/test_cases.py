"""Every labelled case, through the command line."""

import json

import pytest

from tests.cases.catalogue import CASES
from tests.support.programs import need_module

# One flake for each cause is compared with its base, on two workers. The other flakes differ from these only
# in how the cause shows, so they are spared base's trials and the start of a second worker.
IN_FULL = {
    "uuid-prefixes-collide",
    "shards-by-hash",
    "plain-abs",
    "half-precision-scores-tie",
    "environment-leaks",
    "augmenter-draws-from-random",
    "floats-summed-on-arrival",
    "lost-update",
    "sleeps-for-a-worker",
}
# Most of their trials would be fresh processes.
DEAR = {
    "data-drawn-at-import",
    "columns-from-a-set",
    "shards-by-hash",
    "votes-tie-in-a-set",
    "change-removes-the-earlier-test",
    "needs-a-later-test",
    "now-crashes",
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_verdict_causes_and_repro(case, tmp_path):
    if case.needs:
        need_module(case.needs)
    project = case.project(tmp_path)
    sound = case.verdict == "not-reproduced"
    in_full = case.name in IN_FULL
    options = "--seed", 1, "--budget", 60 if sound else 180, "--jobs", 2 if in_full else 1
    base = "HEAD~1" if in_full or case.verdict != "flake" else "HEAD"
    ran = case.triage(project, *options, base=base, few_trials=sound or case.name in DEAR)
    result = ran.result

    assert result["verdict"] == case.verdict, ran.out
    assert ran.status == (case.verdict not in ("flake", "broken"))
    assert case.causes <= set(result["causes"]) <= case.causes | case.may, ran.out
    assert all(len(finding["contrast"]) > 1 for finding in result["findings"])
    for text in case.says:
        assert text in json.dumps(result["findings"])
    if case.tolerance:
        assert case.tolerance[0] <= result["suggested_tolerance"] <= case.tolerance[1]
    assert not project.git("status", "--porcelain", "--ignored")
    if not sound:
        assert "flakebot" not in result["repro"]
        assert project.sh(result["repro"]).status != 0
    if "hash-order" in case.causes:
        assert project.sh(result["repro"]).status != 0, "it passes once its bytecode is cached"
    if case.fix:
        project.write(case.fix)
        assert project.sh(result["repro"]).status == 0
