"""What the bot makes of the trials that come back, and what it refuses to read."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.model.errors import CannotRun, UserError
from flakebot.model.failure import BUILD, Failure, Signature
from flakebot.model.profile import Profile
from flakebot.model.question import Question
from flakebot.model.trial import Tally
from flakebot.server.executor import conclusions
from flakebot.server.executor.messages import (
    FILE_NAME,
    MAX_BYTES,
    Attempt,
    ExecutorRequest,
    Plan,
    Reply,
    decode,
    digest,
    encode,
    read_reply,
)
from flakebot.server.executor.trials import _check_commit, answer
from flakebot.settings.project import Environment
from flakebot.workspaces.repository import Repository
from tests.support.results import TEST
from tests.support.world import git, zipped

FAILURES = {
    "F": Failure(Signature(TEST, "AssertionError", "test_slope", "assert slope() < 2")),
    "K": Failure(Signature(TEST, "KeyError", "test_slope", "load()")),
    "B": Failure(Signature(TEST, BUILD)),
}
OUTCOMES = {".": "passed", "s": "skipped", "n": "could-not-run"}


def reply(row, **more):
    """One letter for each trial."""
    kinds = [letter for letter in FAILURES if letter in row]
    trials = [
        Attempt(number=n, outcome=OUTCOMES.get(c, "failed"), failure=kinds.index(c) if c in kinds else None)
        for n, c in enumerate(row)
    ]
    return Reply(
        request="", plan=Plan(runs=len(row)), trials=trials, failures=[FAILURES[k] for k in kinds], **more
    )


@pytest.mark.parametrize(
    ("head", "base", "verdict"),
    [
        ("F..." * 50, "F..." * 50, "flake"),
        ("F..." * 50, "." * 200, "new-flake"),
        ("F..." * 50, "K..." * 50, "new-flake"),
        ("F..." * 50, "n", "new-flake"),
        ("F..." * 50, None, "flake"),
        ("FK.." * 50, "F..." * 50, "new-flake"),
        ("F" + "." * 59, "." * 60, "inconclusive"),
        ("F" * 60, "F" * 60, "broken"),
        ("F" * 60, "." * 60, "regression"),
        ("F" * 60, "F..." * 15, "regression"),
        ("F" * 60, "s" * 60, "regression"),
        ("B", ".", "regression"),
        ("B", "B", "error"),
    ],
)
def test_verdicts(head, base, verdict):
    assert conclusions.triage(Question(TEST), reply(head), base and reply(base)).verdict == verdict


def test_a_search_that_finds_nothing_excuses_only_what_history_knows():
    nothing = Reply(request="", searched=Tally(0, 500))
    assert conclusions.triage(Question(TEST), nothing, None).verdict == "not-reproduced"
    known = Question(TEST, FAILURES["F"].signature, in_history=True, passed_on_same_tree=True)
    assert conclusions.triage(known, nothing, None).verdict == "flake"
    assert conclusions.triage(known, Reply(request="", searched=Tally(9, 9)), None).verdict == "error"
    assert conclusions.triage(known, reply("K." * 30), reply("K." * 30)).verdict == "error"


@pytest.mark.parametrize(
    ("head", "bound", "proof", "loosened"),
    [
        ("." * 200, 0.1, "fixed", False),
        ("." * 200, 0.5, "fixed", True),
        ("." * 199 + "K", 0.1, "still-failing", False),
        ("s..." * 50, 0.1, "unproven", False),
        ("n", 0.1, "unproven", True),
    ],
)
def test_proofs(head, bound, proof, loosened):
    base = reply("F..." * 50, bounds=[("atol", 0.1)])
    result = conclusions.verify(TEST, base, reply(head, bounds=[("atol", bound)]), [])
    assert (result.verdict, result.loosened) == (proof, loosened)


def read(tmp_path, content):
    (tmp_path / "a.zip").write_bytes(content)
    return read_reply(tmp_path / "a.zip", "sent")


def packed(**fields):
    return zipped({FILE_NAME: json.dumps({"format": 1, "request": digest("sent")} | fields)})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: b"not a zip", "cannot be read"),
        (lambda: zipped({"other.json": "{}"}), FILE_NAME),
        (lambda: zipped({FILE_NAME: " " * (MAX_BYTES + 1)}), "over 16 MiB"),
        (lambda: zipped({FILE_NAME: "[" * 100_000}), "cannot be read"),
        (lambda: packed(format=2), "format 2"),
        (lambda: packed(request=digest("another")), "another request"),
        (lambda: packed(trials=[{"number": 0, "outcome": "passed"}] * 2), "twice"),
        (lambda: packed(trials=[{"number": 0, "outcome": "failed"}]), "does not go with"),
        (lambda: packed(trials=[{"number": 0, "outcome": "passed", "failure": 3}]), "does not go with"),
        (lambda: packed(searched={"failures": 2, "runs": 1}), "impossible"),
        (lambda: packed(plan={"runs": 1, "siblings": ["-pevil"]}), "plan.siblings"),
        (lambda: packed(plan={"runs": 1, "scope": ["../head"]}), "plan.scope"),
        (lambda: packed(plan={"runs": 1, "load": 10**6}), "plan.load"),
    ],
)
def test_unsound_artifacts_are_refused(tmp_path, content, message):
    with pytest.raises(CannotRun, match=message):
        read(tmp_path, content())


def test_fields_of_a_later_release_are_passed_over_and_so_is_a_verdict(tmp_path):
    assert read(tmp_path, packed(verdict="flake", later=1)) == Reply(request=digest("sent"))


def request(**fields):
    environment = Environment(env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    return ExecutorRequest(environment=environment, profile=Profile(budget=400, jobs=1), **fields)


@given(st.text(), st.text())
def test_a_request_comes_back_the_same_and_other_text_is_refused(test, other):
    asked = request(action="search", commit="c", test=test)
    assert decode(encode(asked, "id")) == asked and "$" not in encode(asked, "id")
    with pytest.raises(UserError):
        decode(other)


def test_both_jobs_draw_the_same_seeds_and_only_on_the_commit_asked_for(tmp_path):
    source = "import random, pytest\ndef test_a():\n    assert random.random() == pytest.approx(0, abs=0.5)\n"
    (tmp_path / "test_a.py").write_text(source)
    for step in (("init",), ("add", "."), ("commit", "-m", "A")):
        git(tmp_path, *step)
    sha = git(tmp_path, "rev-parse", "HEAD")

    def ask(commit):
        plan = Plan(runs=40, isolation="fork")
        asked = request(action="count", commit=commit, test="test_a.py::test_a", plan=plan, seed=5)
        return answer(encode(asked, "id"), tmp_path, sys.executable)

    assert f"checked out {sha}" in ask("0" * 40).error
    one, other = ask(sha), ask(sha)
    assert one.trials == other.trials and 5 < conclusions.counts(one).tally().failures < 35
    assert [bound for _, bound in one.bounds] == [0.5]


def test_a_pull_request_that_is_up_to_date_needs_no_merge_commit(tmp_path):
    def commit(message):
        git(tmp_path, "commit", "--quiet", "--allow-empty", "--message", message)
        return git(tmp_path, "rev-parse", "HEAD")

    def check(head, merge):
        asked = {"action": "list", "environment": Environment(), "profile": Profile(), "seed": 1}
        _check_commit(Repository(tmp_path), ExecutorRequest(commit=head, merge=merge, **asked))

    git(tmp_path, "init", "--quiet")
    base, first, head = map(commit, ("base", "first", "second"))
    check(head, base)
    git(tmp_path, "checkout", "--quiet", base)
    moved = commit("base moves on")
    for wrong in ((head, moved), (base, ""), (first, base)):
        with pytest.raises(CannotRun, match="checked out"):
            check(*wrong)
    git(tmp_path, "merge", "--quiet", "--no-edit", head)
    check(head, moved)
