"""The quarantine file, and the command that keeps it."""

import json
from datetime import date, timedelta
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flakebot.model.errors import UserError
from flakebot.model.failure import Signature
from flakebot.model.quarantine import Quarantine, QuarantineEntry, covers, today
from flakebot.settings.quarantine import QUARANTINE_FILE, parse_quarantine
from flakebot.settings.quarantine_edits import with_entry, without
from tests.support.projects import Project

BY_HAND = """\
# Ask the team first.

[[quarantine]]  # since the upgrade
test = "a.py::test_a[#1]"
until = "2030-01-31"  # the release
issue = "#12"

# The network ones.
[[quarantine]]
test = "b.py::test_b"
kind = "TimeoutError"
until = 2030-02-01
"""
A = QuarantineEntry(Signature("a.py::test_a[#1]"), date(2030, 1, 31), 12)
B = QuarantineEntry(Signature("b.py::test_b", "TimeoutError"), date(2030, 2, 1))


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_edits_keep_comments_order_and_the_way_the_file_was_saved(saved):
    assert parse_quarantine(saved(BY_HAND)).entries == (A, B)
    renewed = with_entry(saved(BY_HAND), QuarantineEntry(A.signature, date(2031, 5, 6), owner="@team"))
    expected = BY_HAND.replace('"2030-01-31"', "2031-05-06").replace('"#12"\n', '"#12"\nowner = "@team"\n')
    assert renewed == saved(expected)
    kept = "# Ask the team first.\n\n" + BY_HAND[BY_HAND.index("# The network") :]
    assert without(renewed, lambda entry: entry.issue == 12) == saved(kept)


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("2030-02-01", '"01/02/2030"', ":12: until must be a date such as"),
        ("2030-02-01", "20300201", ":12: until must be a date"),
        ("2030-02-01", "2030-02-31", "line 12"),
        ("until = 2030-02-01", "", ":9: this entry needs until"),
        ("kind =", "knid =", ":11: unknown key knid; did you mean kind?"),
        ('"#12"', "true", ":6: issue must be an issue's number"),
        ('"b.py::test_b"', '" "', ":10: test must be"),
        ("[[quarantine]]\n", "[[quarantined]]\n", ":9: each entry must begin with the line [[quarantine]]"),
    ],
)
def test_a_mistake_names_its_line(right, wrong, said):
    with pytest.raises(UserError) as raised:
        parse_quarantine(BY_HAND.replace(right, wrong).encode())
    assert said in str(raised.value)


TEXT = st.text(max_size=12).map(lambda text: f"<{text}>")
ENTRIES = st.builds(QuarantineEntry, st.builds(Signature, TEXT, TEXT, TEXT, TEXT), st.dates(), owner=TEXT)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(ENTRIES, max_size=3, unique_by=lambda entry: entry.signature.test))
def test_what_is_added_is_read_back_and_can_be_removed(entries):
    content = reduce(with_entry, entries, BY_HAND.encode())
    assert parse_quarantine(content).entries == (A, B, *entries)
    assert reduce(with_entry, entries, content) == content
    assert without(content, lambda entry: entry in entries) == BY_HAND.encode()


@pytest.mark.parametrize(
    ("listed", "test", "covered"),
    [
        ("a.py::test_a", "a.py::test_a[1]", True),
        ("a.py", "a.py::Class::test_a", True),
        ("a.py::test_a", "a.py::test_ab", False),
        ("a.py::test_a[1]", "a.py::test_a", False),
        ("TestA", "a.py::TestA::test_a", False),
        ("TestA", "folder::TestA/subtest", True),
        ("module::name", "package::target module::name", True),
        ("name", "module::name", False),
    ],
)
def test_which_tests_an_id_stands_for(listed, test, covered):
    assert covers(listed, test) is covered


def test_the_entry_for_the_same_failure_comes_before_a_later_one():
    other = QuarantineEntry(Signature("b.py::test_b", "KeyError"), date.max)
    assert Quarantine((A, other, B)).entry_for(Signature("b.py::test_b", "TimeoutError", "test_b")) == B
    assert Quarantine((A, B)).entry_for(other.signature) == B
    assert Quarantine((A,)).entry_for(other.signature) is None


def test_adding_listing_and_removing(tmp_path):
    project = Project(tmp_path, {"tests/test_a.py": "raise SystemExit('never run')"})
    project.folder = tmp_path / "tests"
    day = today()
    added = project.flakebot("quarantine", "add", "test_a.py::test_a", "--issue", 7, "--kind", "a.BadLuck")
    assert (added.status, added.err) == (0, "")
    (entry,) = json.loads(project.flakebot("quarantine", "list", "--json").out)["quarantine"]
    assert (entry["test"], entry["kind"], entry["issue"]) == ("tests/test_a.py::test_a", "BadLuck", 7)
    assert day <= date.fromisoformat(entry["until"]) - timedelta(30) <= today()

    past = project.flakebot("quarantine", "add", "test_a.py::test_a", "--until", "2020-01-31")
    assert past.status == 0
    assert "is past" in past.err
    listed = project.flakebot("quarantine", "list").out
    assert listed == "tests/test_a.py::test_a  ran out on 2020-01-31  BadLuck  #7\n"

    for wrong in (("add", "test_b.py::test_a"), ("add", "test_a.py", "--until", "soon"), ("remove", "x")):
        assert project.flakebot("quarantine", *wrong).status == 2
    assert project.flakebot("quarantine", "remove", "test_a.py::test_a").status == 0
    assert not parse_quarantine((tmp_path / QUARANTINE_FILE).read_bytes()).entries
