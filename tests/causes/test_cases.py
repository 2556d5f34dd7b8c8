"""Every labelled case, through the command line."""

import json

import pytest

from tests.cases.catalogue import CASES
from tests.support.programs import need_module


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_verdict_causes_and_repro(case, tmp_path):
    if case.needs:
        need_module(case.needs)
    project = case.project(tmp_path)
    sound = case.verdict == "not-reproduced"
    ran = case.triage(project, "--seed", 1, "--budget", 6 if sound else 120)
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
    if case.fix:
        project.write(case.fix)
        assert project.sh(result["repro"]).status == 0
