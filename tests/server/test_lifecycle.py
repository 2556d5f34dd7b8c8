from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from flakebot.ci.cases import CaseState
from flakebot.ci.lifecycle import (
    IssueAction,
    Occurrence,
    absorb,
    as_of_base,
    decide,
    find,
    find_edited,
    is_proof,
    observe,
    shows,
)
from flakebot.forges.values import Issue
from flakebot.model.failure import Signature
from flakebot.model.result import Proof, Result, Verdict
from flakebot.model.trial import Tally
from flakebot.server.issues import text
from flakebot.server.issues.codeowners import owners
from flakebot.server.issues.deleted import may_be_gone
from flakebot.server.issues.fixes import claimed_issues
from tests.support.bot import scripted
from tests.support.results import FLAKE, TEST

NOON = datetime(2026, 5, 1, 12, tzinfo=UTC)
LATER = NOON + timedelta(hours=1)
SIGNATURE = FLAKE.failure.signature


def seen(verdict="flake", where="main", **changes):
    place = {"commit": "abc"} if where == "main" else {"pull": 7}
    sighting = Occurrence(FLAKE.failure, "default", LATER, scripted(TEST, verdict, True), run="r", **place)
    return replace(sighting, **changes)


def case(state="open", **changes):
    return replace(absorb(None, seen(at=NOON), True), state=CaseState(state), number=1, **changes)


@pytest.mark.parametrize(
    ("state", "sighting", "contains_fix", "step"),
    [
        (None, seen(), False, IssueAction.OPEN),
        (None, seen("regression"), False, IssueAction.OPEN),
        (None, seen("inconclusive"), False, IssueAction.OPEN),
        (None, seen("not-reproduced"), False, IssueAction.IGNORE),
        (None, seen("not-reproduced", intermittent=True), False, IssueAction.OPEN),
        (None, seen("regression", "pull"), False, IssueAction.IGNORE),
        (None, seen("flake", "pull"), False, IssueAction.IGNORE),
        ("waiting", seen(), False, IssueAction.OPEN),
        ("waiting", seen("flake", "pull"), False, IssueAction.UPDATE),
        ("open", seen("not-reproduced"), False, IssueAction.UPDATE),
        ("open", seen("flake", "pull"), False, IssueAction.UPDATE),
        ("open", seen("regression", "pull"), False, IssueAction.IGNORE),
        ("closed", seen(), False, IssueAction.IGNORE),
        ("closed", seen(), True, IssueAction.REOPEN),
        ("closed", seen("not-reproduced"), True, IssueAction.REOPEN),
        ("closed", seen("new-flake", "pull"), True, IssueAction.IGNORE),
        ("deleted", seen(), True, IssueAction.REOPEN),
        ("dismissed", seen(), True, IssueAction.IGNORE),
    ],
)
def test_what_a_sighting_does_to_an_issue(state, sighting, contains_fix, step):
    assert decide(state and case(state), sighting, contains_fix) is step


@pytest.mark.parametrize(
    ("sighting", "shown"),
    [
        (seen(), True),
        (seen("regression"), True),
        (seen("inconclusive"), False),
        (seen("not-reproduced"), False),
        (seen(result=replace(FLAKE, findings=())), False),
        (seen(pull=7), False),
        (seen(at=NOON - timedelta(days=1)), False),
    ],
)
def test_a_report_is_never_replaced_by_one_that_says_less(sighting, shown):
    assert shows(case(), sighting, IssueAction.UPDATE) is shown


def test_variants_partial_signatures_and_one_culprit_share_a_case():
    known = case(culprits=("tests/test_a.py::test_polluter",))
    stranger = Signature("tests/test_b.py::test_b")
    assert find([known], replace(SIGNATURE, test=f"{TEST}[float32-2]")) is known
    assert find([known], Signature(TEST, "AssertionError")) is known
    assert find([known], replace(SIGNATURE, kind="KeyError")) is None
    assert find([known], stranger) is None
    assert find([known], stranger, known.culprits) is known
    assert find([replace(known, state=CaseState.CLOSED)], stranger, known.culprits) is None


def test_sightings_may_come_twice_and_out_of_order():
    early, late = seen(at=NOON, commit="old", run="1"), seen(commit="new", run="2", pull=3)
    once = absorb(absorb(None, late, True), early, False)
    assert (once.first_seen, once.last_seen, once.sha, once.pulls) == (NOON, LATER, "new", (3,))
    assert absorb(absorb(once, late, True), early, False) == once


def test_a_regression_keeps_the_range_in_which_it_came():
    first = absorb(None, seen("regression", commit="b", last_green="a"), True)
    still = absorb(first, seen("regression", commit="c", last_green="a"), True)
    assert (still.since_sha, still.until_sha) == ("a", "b")


@pytest.mark.parametrize(
    ("before", "is_open", "reason", "closed_at", "after", "fix"),
    [
        ("open", False, "completed", NOON, "closed", None),
        ("open", False, "not_planned", NOON, "dismissed", "f"),
        ("closed", False, "duplicate", NOON, "dismissed", "f"),
        ("closed", False, "completed", NOON, "closed", "f"),
        ("closed", False, "completed", LATER, "closed", None),
        ("deleted", False, None, NOON, "deleted", "f"),
        ("dismissed", True, None, None, "open", "f"),
    ],
)
def test_what_people_do_to_an_issue(before, is_open, reason, closed_at, after, fix):
    issue = Issue(1, "", "", "flakebot", is_open, (), reason, NOON, closed_at, "")
    now = observe(case(before, fix="f", closed_at=NOON), issue)
    assert (now.state, now.fix) == (after, fix)


FIXED = Result(TEST, Proof.FIXED)


@pytest.mark.parametrize(
    ("results", "proven"),
    [
        ([("cpu", FIXED), ("gpu", FIXED)], True),
        ([("cpu", FIXED)], False),
        ([("cpu", FIXED), ("gpu", replace(FIXED, loosened=True))], False),
        ([("cpu", FIXED), ("gpu", Result(TEST, Proof.UNPROVEN))], False),
    ],
)
def test_a_proof_covers_every_environment_and_loosens_nothing(results, proven):
    assert is_proof(case(environments=("cpu", "gpu")), results) is proven


@pytest.mark.parametrize(
    ("body", "numbers"),
    [
        ("Fixes #3, CLOSES: #4\r\nresolved  #3", [3, 4]),
        ("fix Owner/Shop#5 and fixes other/repo#6", [5]),
        ("Closes https://git.example/owner/shop/issues/7", [7]),
        ("See #3; prefixes #4; fixes #5x", []),
        ("`fixes #1`\n```\nfixes #2\n```\n<!-- Fixes #3 -->", []),
    ],
)
def test_which_issues_a_pull_request_says_it_fixes(body, numbers):
    assert claimed_issues(body, "owner/shop") == numbers


@pytest.mark.parametrize(
    ("forge", "rules", "found"),
    [
        ("github", "* @all\n*.py @py @org/team dev@example.com", ["@py", "@org/team"]),
        ("github", "\ufeff# note\r\n\r\n  /pkg/tests/\t@a  # @b\r\n", ["@a"]),
        ("github", "tests/ @a\n/tests/ @b", ["@a"]),
        ("github", "pkg/* @a", []),
        ("github", "pkg/**/test_?.py @a", ["@a"]),
        ("github", "* @a\n/pkg/tests", []),
        ("github", "test_a.py/ @a", []),
        ("gitea", ".*\\\\.py @a\npkg/.* @b\n!docs/.* @c\ndocs/.* @d", ["@a", "@b", "@c"]),
        ("gitea", "*.py @a\n(.*.*)*x @b\n( @c", ["@a"]),
    ],
)
def test_owners_of_a_file(forge, rules, found):
    assert owners(rules.encode(), "pkg/tests/test_a.py", forge) == found


@pytest.mark.parametrize(("mention", "cell"), [(True, "| @a @b |"), (False, "| `@a`, `@b` |")])
def test_owners_are_mentioned_only_on_request(mention, cell):
    assert cell in text.history(
        case(), in_ci=Tally(), in_soak=Tally(), owners=["@a", "@b"], mention=mention, home=""
    )


def test_a_long_id_keeps_the_test_s_name_in_the_title():
    long = case(signatures=(Signature(f"{'deep/' * 80}test_a.py::test_name[{'@x' * 300}]"),))
    assert text.title(long).endswith("::test_name") and len(text.title(long)) < 256


@pytest.mark.parametrize(
    ("source", "gone"), [(None, True), (b"def test_slope_2(): ...", True), (b"def test_slope(x): ...", False)]
)
def test_a_test_may_be_gone_when_its_name_is(source, gone):
    assert may_be_gone(f"{TEST}[a.b]", source) is gone


def test_a_signature_that_says_nothing_neither_joins_an_issue_nor_gathers_others():
    empty = Signature(TEST)
    vague = absorb(None, seen(failure=replace(FLAKE.failure, signature=empty)), True)
    assert find([case()], empty) is None and find([vague], SIGNATURE) is None
    assert find([vague], empty) == vague and find([case()], Signature(TEST, SIGNATURE.kind)) == case()


def test_what_always_fails_on_main_and_is_not_excused_gets_an_issue_that_does_not_call_it_intermittent():
    sighting = seen(result=replace(scripted(TEST, "broken", True), verdict=Verdict.INCONCLUSIVE))
    assert decide(None, sighting, False) is IssueAction.OPEN
    assert text.title(absorb(None, sighting, True)).startswith("Failing test")


def test_seeds_replayed_on_base_are_not_filed_as_its_rate():
    replayed = replace(FLAKE, head=Tally(5, 200), base=Tally(5, 5), base_replayed=True)
    assert as_of_base(replayed).head == Tally(5, 200)


@pytest.mark.parametrize(
    ("before", "now", "verdict", "joins"),
    [
        ("OLD", "NEW", "flake", True),
        ("OLD\nOLD", "\t NEW\r\nOLD", "inconclusive", True),
        ("OLD", "OLD\nNEW", "flake", False),
        ("OLD\nNEW", "NEW", "flake", False),
        ("OLD", "NEW", "regression", False),
        ("", "", "flake", False),
    ],
)
def test_a_failure_on_a_line_that_was_rewritten_is_the_same_case(before, now, verdict, joins):
    old, edited = case(sha="before"), replace(SIGNATURE, statement=f"{SIGNATURE.statement}.5")
    sighting = seen(verdict, failure=replace(FLAKE.failure, signature=edited))

    def source(_, commit):
        written = before if commit == "before" else now
        return written.replace("OLD", SIGNATURE.statement).replace("NEW", edited.statement)

    assert find([old], edited) is None
    assert (find_edited([old], sighting, source) == old) is joins
