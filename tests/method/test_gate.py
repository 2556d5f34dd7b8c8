"""Each thing that the gate asks, and the statistic behind "enough"."""

import random
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.method import messages
from flakebot.method.change import Change
from flakebot.method.gate import Excuse, Findings, Pairs, gate, through_gate
from flakebot.model.failure import Failure, Signature
from flakebot.model.gap import Gap, Requirement
from flakebot.model.question import Question, Replay
from flakebot.model.result import Result, Verdict
from flakebot.model.trial import Outcome, Seeds, Tally, Trial
from flakebot.stats.compare import is_below
from flakebot.trials.counts import Counts
from tests.support.trials import write

TEST = "test_it.py::test_it"
KINDS = {"F": "AssertionError", "K": "KeyError", "H": "hang", "C": "ConnectionRefusedError", "X": ""}


def signature(letter):
    return Signature(TEST, KINDS[letter], *(() if letter == "X" else ("test_it", "check()")))


def trials(row, message):
    """One letter for each trial."""
    return [
        Trial(
            {".": Outcome.PASSED, "H": Outcome.TIMED_OUT}.get(letter, Outcome.FAILED),
            Seeds(n, 0, 0),
            failure=None if letter == "." else Failure(signature(letter), message.format(n=n)),
        )
        for n, letter in enumerate(row)
    ]


def pairs(head, base, says="assert 503 == 200", base_says=None):
    new, old = trials(head, says), trials(base, base_says or says)
    return Pairs(Counts.of(new, old), Counts.of(old), seconds=50)


def found(head="F..." * 10, base=None, *, asked=None, said=(), **more):
    question = Question(TEST, **(asked or {}))
    compared = pairs(head, head if base is None else base, *said)
    return Findings(question, signature(head.strip(".")[0]), compared, always="." not in head, **more)


BROKEN = "F" * 60
AFTER = {"replay": Replay(("test_a.py::test_a",))}


@pytest.mark.parametrize(
    "findings",
    [
        found(),
        found("F..." * 50, ".F.." * 50),
        found("F.", "..", inert=True),
        found("H..." * 10, inert=True),
        found("H..." * 10, limit_is_ours=False),
        found("H..." * 10, asked={"signature": Signature(TEST, "hang")}),
        found(BROKEN, asked={"message": "AssertionError: assert 503 == 200\n + where 503 = health()"}),
        found(BROKEN, asked={"message": "assert 5..."}),
        found(BROKEN, said=("took {n} tries", "gave up after {n}")),
        found("C" * 60, asked={"message": "assert 503 == 200"}),
        found("C" * 60, inert=True),
        found(asked={"signature": Signature(TEST, "AssertionError")}),
        found(asked=AFTER, in_order=pairs("F..." * 10, "F..." * 10)),
        found(in_order=pairs("", "")),
        found("F.", in_order=pairs("F..." * 10, "F..." * 10)),
        found(asked={"replay": Replay(options=("--release",))}, options=("--release",)),
    ],
)
def test_an_excuse_with_nothing_missing_holds(findings):
    assert gate(Excuse(findings)) == ()


@pytest.mark.parametrize(
    ("findings", "requirement", "words"),
    [
        (found("H" * 60, inert=True), "same-failure", "--timeout"),
        (found("H..." * 10), "same-failure", "own time limit"),
        (found(asked={"signature": Signature(TEST)}), "same-failure", "does not say how"),
        (found(BROKEN, asked={"message": "assert 500 == 200"}), "same-failure", "`assert 500 == 200`"),
        (found(BROKEN, said=("assert 55 == 5", "assert 4 == 5")), "same-failure", "alters the error"),
        (found("C" * 60), "same-failure", "--junit"),
        (found("X" * 60, said=("seed {n}",)), "same-failure", "without saying why"),
        (replace(found(BROKEN, asked={"passed_on_same_tree": True}), always=False), "same-failure", "never"),
        (found(BROKEN, asked={"passed_on_base": True}, inert=True), "base-is-base", "`env`"),
        (found(asked=AFTER, in_order=pairs("", "")), "as-ci-ran-it", "--budget 180"),
        (found(in_order=pairs("FFFF", "")), "as-ci-ran-it", "4/4"),
        (found(asked={"replay": Replay(options=("--release",))}), "as-ci-ran-it", "`args`"),
        (found("F...F...", "F...F..."), "enough", "--budget 300"),
        (found("F.F." * 10, "F" + "." * 39), "enough", "2% to 20%"),
        (found("F..." * 50 + "K", "F..." * 50 + "."), "enough", "KeyError"),
        (found("F.", amplified=True, in_order=pairs("." * 60, "")), "enough", "2 trials"),
    ],
)
def test_each_gap_says_what_is_missing(findings, requirement, words):
    (gap,) = gate(Excuse(findings))
    assert gap.requirement == requirement
    assert words in f"{gap.missing} {gap.remedy}"
    assert "--budget" not in gap.remedy or requirement in ("enough", "as-ci-ran-it")


@pytest.mark.parametrize(("read", "counts"), [((), False), (("gen",), True), (("*",), True), (None, True)])
def test_a_flaw_in_some_paths_counts_unless_trials_are_known_not_to_use_them(read, counts):
    flaw = Gap(Requirement.BASE_IS_BASE, "Base has head's `gen`.", "Set `setup`.", ("gen",))
    assert gate(Excuse(found(), (flaw,), read)) == ((flaw,) if counts else ())


def test_a_flake_that_cut_the_run_short_is_a_flake_that_blocks():
    flake = Result(TEST, Verdict.FLAKE)
    cut_short = through_gate(flake, Excuse(found(), unrun=("The rest never ran.",)))
    assert (cut_short.verdict, cut_short.blocks) == ("flake", True)
    assert through_gate(flake, Excuse(found("F."))).verdict == "inconclusive"
    assert through_gate(flake, Excuse(found())) == flake


def test_a_rate_at_the_bound_is_called_lower_at_most_once_in_100_however_often_it_is_asked():
    dice, wrong = random.Random(1), 0
    for _ in range(1500):
        tally = Tally()
        while tally.runs < 120 and not is_below(tally, 0.18):
            tally += Tally(dice.random() < 0.18, 1)
        wrong += tally.runs < 120
    assert wrong <= 15
    assert is_below(Tally(0, 25), 0.18) and not is_below(Tally(0, 23), 0.18)


@given(st.text())
def test_no_message_contradicts_itself(message):
    assert not messages.contradicts(message, message)


def test_what_differs_between_machines_is_no_other_error():
    ours = "ValueError: 0.30000004 from <Net at 0x7f3a> in /tmp/a/net.py after 1.2s"
    assert not messages.contradicts(
        "E   ValueError: 0.30000001 from <Net at 0x55> in /ci/net.py after 9 s", ours
    )
    assert messages.contradicts("ValueError: 0.4 from <Net at 0x55> in /ci/net.py after 9 s", ours)


@pytest.mark.parametrize(
    ("changed", "read", "complete", "inert"),
    [
        (["NOTES", "docs/guide.rst"], None, False, True),
        (["README.md"], set(), False, True),
        (["README.md"], {"README.md"}, True, False),
        (["GUIDE.md"], set(), False, False),
        (["GUIDE.md"], set(), True, True),
        (["GUIDE.md"], {"*"}, True, False),
        (["tools/plot.py"], set(), False, True),
        (["tools/plot.py"], None, False, False),
        (["lazy.py"], set(), True, False),
        (["tests/test_other.py"], set(), True, False),
        (["NOTES", "requirements.txt"], set(), True, False),
        ([".github/workflows/ci.yml"], set(), True, False),
        ([], set(), True, False),
    ],
)
def test_a_change_is_inert_only_if_nothing_reads_or_names_it(tmp_path, changed, read, complete, inert):
    code = "def rarely():\n    import lazy\n    return open('GUIDE.md')\n"
    write(tmp_path, {"app.py": code, "setup.py": "open('README.md')"})
    assert Change(tmp_path, changed).is_inert(read, complete) is inert
