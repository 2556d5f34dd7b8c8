"""What findings say follows from their evidence."""

import json
import re
import sys
from contextlib import closing, contextmanager

from flakebot.causes.evidence import Evidence
from flakebot.causes.registry import Step, explain
from flakebot.executors.local import LocalExecutor
from flakebot.method.repro import find_repro
from flakebot.model.condition import Condition
from flakebot.model.profile import Profile
from flakebot.model.trial import Isolation
from flakebot.trials.counts import Counts
from flakebot.trials.trials import Trials
from tests.cases.case import TEST
from tests.support.projects import Project
from tests.support.trials import checkout_of


def triage(project, env=None):
    options = "--jobs", 1, "--json", "--seed", 1, "--budget", 120
    return project.flakebot("triage", TEST, *options, env=env).result


def numbers(result):
    return set(re.findall(r"\b\d{5,}\b", json.dumps(result["findings"])))


def test_a_librarys_generator_is_named_with_a_seed_that_a_person_can_set(tmp_path):
    (tmp_path / "dice.py").write_text("import random\nshared = random.Random()\n")
    test = """
        import random, dice
        UNUSED = random.random()
        def test_it():
            random.random()
            dice.shared.random()
            assert dice.shared.randrange(4)
    """
    project = Project(tmp_path / "project", {"test_it.py": test})
    result = triage(project, {"PYTHONPATH": str(tmp_path)})
    [finding] = result["findings"]
    assert re.findall(r"test_it.py:\d", json.dumps(finding)) == ["test_it.py:6"]
    call = re.search(r"It fails with `(dice.shared.seed\((\d+)\))` before the test", finding["summary"])
    assert numbers(result) == {call[2]}
    assert call[1] in result["repro"]
    project.write({"conftest.py": f"import dice\n{call[1]}\n"})
    assert "1 failed" in project.sh(f"PYTHONPATH={tmp_path} python -m pytest").out


def test_an_earlier_tests_draw_is_not_blamed_and_entropy_has_no_seed_to_name(tmp_path):
    test = """
        import os, random
        STATE = []
        def test_earlier():
            STATE.append(random.random())
        def test_it():
            assert not STATE or os.urandom(1)[0] > 128
    """
    result = triage(Project(tmp_path, {"test_it.py": test}))
    assert result["causes"] == ["test-order", "unseeded-rng"]
    assert re.findall(r"test_it.py:\d", json.dumps(result["findings"])) == ["test_it.py:6"]
    assert not numbers(result)


@contextmanager
def evidence_into(folder, test):
    """Without the comparison of commits, which would take most of the time."""
    checkout = checkout_of(folder, {"test_it.py": test}, python=sys.executable)
    with closing(LocalExecutor(checkout, None, Profile(seed=1))) as source:
        trials, forked = Trials(source, TEST, 300), Condition(Isolation.FORK)
        counts = Counts.of(trials.run(forked, 40))
        yield Evidence.of(trials, trials.budget, forked, counts, counts.signatures()[0])


def test_a_generator_that_no_seed_reaches_is_not_ruled_out(tmp_path):
    test = """
        def test_it():
            with open("/dev/urandom", "rb", 0) as source:
                assert source.read(1)[0] > 128
    """
    with evidence_into(tmp_path, test) as evidence:
        evidence = explain(evidence)
    assert not [line for line in evidence.ruled_out if "unseeded-rng" in line or "/" not in line]


def test_an_error_in_a_cause_rules_nothing_out(tmp_path):
    def broken(evidence):
        raise KeyError("site")

    with evidence_into(tmp_path, "def test_it(): assert 0") as evidence:
        evidence = explain(evidence, [Step("reading", broken, varying=False)])
    assert not evidence.ruled_out
    assert "KeyError" in evidence.notes[0]


def test_a_crash_that_follows_a_seed_has_a_repro_that_sets_it(tmp_path):
    test = """
        import os, random
        def test_it():
            if random.random() < 0.5:
                os._exit(3)
    """
    with evidence_into(tmp_path, test) as evidence:
        evidence = explain(evidence)
        assert not re.search(r"\d{5}", str(evidence.findings))
        repro, findings = find_repro(evidence)
    [call] = re.findall(r"random.seed\(\d+\)", findings[0].summary)
    assert call in repro.command
