"""Markers, masking, the fork rule and retries."""

import errno
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.ci.cases import IssueCase
from flakebot.forges.errors import BadCredentials, NotFound, RetryLater
from flakebot.forges.values import Pull
from flakebot.model.errors import UserError
from flakebot.model.failure import Signature
from flakebot.server import markers
from flakebot.server.forks import approved_commit
from flakebot.server.jobs.retry import MAX_FAULTS, Retry, retry
from flakebot.server.routing import KINDS
from flakebot.settings.masking import Masker
from tests.support.results import saying

NOON = datetime(2026, 5, 1, 12, tzinfo=UTC)
CASE = IssueCase("key", NOON, NOON, (Signature("a.py::test_a[--> @all]"),), pulls=(3,))
FORGED = [
    markers.with_case("", replace(CASE, key="forged")),
    "<!-- flakebot:end a -->",
    "<!-- flakebot:begin b -->",
]
TEXT = st.lists(st.one_of(st.text(), st.sampled_from([*FORGED, "\n"])), min_size=1).map("".join).filter(bool)


@given(TEXT, TEXT)
def test_no_text_in_a_block_can_forge_a_marker_or_reach_people_s_words(first, second):
    body = "Before.\n" + markers.with_case(markers.splice("", {"a": first, "b": "kept"}), CASE) + "\nAfter."
    edited = markers.splice(body, {"a": second})
    assert markers.read_case(edited) == CASE
    assert markers.splice(edited, {"a": first}) == body


def test_a_body_saved_by_a_browser_or_half_deleted_loses_no_words():
    body = markers.with_case(markers.splice("", {"a": "old"}), CASE).replace("\n", "\r\n") + "\r\nMine."
    assert markers.read_case(body) == CASE
    damaged = body.replace("<!-- flakebot:end a -->", "")
    assert "Mine." in markers.splice(markers.splice(damaged, {"a": "new"}), {"a": "newer"})


def test_markers_of_the_first_release_are_read():
    record = (
        "eyJrZXkiOiJrIiwiZmlyc3Rfc2VlbiI6IjIwMjYtMDUtMDFUMTI6MDA6MDBaIiw"
        "ibGFzdF9zZWVuIjoiMjAyNi0wNS0wMVQxMjowMDowMFoifQ=="
    )
    assert markers.read_case(f"<!-- flakebot:case v1 {record} -->") == IssueCase("k", NOON, NOON)
    assert markers.read_case("<!-- flakebot:case v1 e30= -->") is None
    assert markers.read_case("<!-- flakebot:case v1 A -->") is None


def test_a_marker_stays_small_whatever_a_test_is_called():
    huge = replace(CASE, signatures=(Signature("x" * 100_000),))
    body = markers.with_case("", huge)
    assert len(body) < 20_000 and markers.read_case(body).key == "key"


def test_secrets_are_masked_whole_and_in_part_but_switches_are_not():
    mask = Masker(["https://me:s3cret_word@index.example/simple", "line-one\nline-two", "1", "true", ""])
    assert mask("1/222 true s3cret_word line-two") == "1/222 true [masked] [masked]"
    assert mask(f"ghs_{'a' * 40}") == "[masked]"
    assert "s3cret" not in repr(mask.within(saying("s3cret_word")))


HEAD = "abcdef12" * 5


@pytest.mark.parametrize(
    ("fork", "named", "seen", "allowed"),
    [
        (False, None, None, True),
        (True, None, HEAD, True),
        (True, None, None, False),
        (True, None, "0" * 40, False),
        (True, HEAD.upper(), None, True),
        (True, HEAD[:7], HEAD, True),
        (True, HEAD[:7], "0" * 40, False),
        (True, "0" * 40, HEAD, False),
        (False, "abc", HEAD, False),
    ],
)
def test_a_fork_runs_only_at_a_commit_that_the_maintainer_can_have_read(fork, named, seen, allowed):
    pull = Pull(1, "", "", "", True, HEAD, "", "main", fork, None, NOON, "")
    if allowed:
        assert approved_commit(pull, named, seen) == HEAD
    else:
        with pytest.raises(UserError, match=HEAD):
            approved_commit(pull, named, seen)


@pytest.mark.parametrize(
    ("error", "turn", "faults", "days", "then"),
    [
        (RetryLater("limit", after=3000), 0, 0, 0, Retry(3000, 0)),
        (BadCredentials("401"), 5000, 0, 3, Retry(600, 0)),
        (OSError(errno.ENOSPC, "full"), 2, 1, 0, Retry(40, 1)),
        (RetryLater("502"), 900, 0, 5, Retry(0, MAX_FAULTS)),
        (UserError("bad"), 0, 0, 0, Retry(0, MAX_FAULTS)),
        (NotFound("gone"), 0, 0, 0, Retry(0, MAX_FAULTS)),
        (KeyError("bug"), 1, 1, 0, Retry(20, 2)),
        (KeyError("bug"), 2, 2, 0, Retry(0, MAX_FAULTS)),
    ],
)
def test_outages_are_waited_out_and_faults_are_not(error, turn, faults, days, then):
    assert retry(error, turn=turn, faults=faults, age=timedelta(days), first_wait=10) == then


@pytest.mark.parametrize(
    ("kind", "arguments", "key"),
    [
        ("run", {"run_id": 1, "ended": 2}, "1:2"),
        ("triage", {"run_id": 1, "attempt": 1, "environment": "default"}, "1:1:default:"),
        ("pull", {"number": 1, "change": "c"}, "1:c"),
        ("verify-fix", {"pull": 2, "issue": 1, "environment": "e", "head": "h"}, "2:h:1:e"),
        ("issues", {"nonce": "n"}, "n"),
        ("push", {"branch": "main", "sha": "s"}, "main:s"),
        ("deleted", {"case": "k", "sha": "s", "version": "v"}, "k:v"),
    ],
)
def test_jobs_queued_by_the_first_release_are_understood(kind, arguments, key):
    (task,) = (each for each in KINDS if each.kind == kind)
    assert (
        task.model_validate({"repo": "o/r", "from_a_later_release": 1, **arguments}).id == f"{kind}:o/r:{key}"
    )
