"""What people type, and what it is taken to mean."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.server.commands import mistakes
from flakebot.server.commands.allowance import HOUR, admit
from flakebot.server.commands.grammar import OPTIONS, USAGE, BotCommand, Verb
from flakebot.server.commands.lines import command_lines
from flakebot.server.commands.parser import parse
from flakebot.server.commands.status import help_text

ID = "tests/__init__.py::Test_A::test_b[<lambda>-1 * 2*3\u2014x &amp; \\n]"


def read(body):
    return [parse(line) for line in command_lines(body, "/bot")]


@pytest.mark.parametrize(
    "body",
    [
        f"/bot soak {ID} --runs 1000",
        f"\ufeff/BOT SOAK {ID} --RUNS 1,000\r\n",
        f"Thanks!\r\n\r\n   /bot \t soak\u00a0`{ID}`   --runs=1000  \r\nand more words",
        f"/bot soak \u2014runs 1000 ``{ID}``",
        f"/bot soak: \u201c{ID}\u201d, \u2013runs `1000`",
        f"> an earlier remark\n\n/bot soak '{ID}' {ID} -runs 1_000",
        f"```\ncode\n```\n/bot soak {ID} --runs 1000\n---",
        f"First line\n      /bot soak {ID} --runs 1000",
    ],
)
def test_every_way_of_typing_it_means_the_same(body):
    assert read(body) == [BotCommand(Verb.SOAK, (ID,), runs=1000)]


@pytest.mark.parametrize(
    "body",
    [
        "> /bot soak",
        "> a quote that goes on\n/bot soak",
        "```\n/bot soak\n```",
        "~~~~sh\n~~~\n/bot soak",
        "- a list\n  ```\n  /bot soak\n  ```",
        "Type this:\n\n    /bot soak",
        "`/bot soak`",
        "a span `that goes\n/bot soak\non`",
        "<!--\n/bot soak\n-->",
        "words <!-- and\n/bot soak\n-->",
        "<pre>\n\n/bot soak\n</pre>",
        "Try /bot soak",
        "/bottle soak",
        "x" * 65_525 + "\n/bot soak tests/a.py",
        "\n\n".join(help_text("/bot")),
    ],
    ids=lambda body: ascii(body[:30]),
)
def test_what_is_only_shown_triggers_nothing(body):
    assert read(body) == []


def test_each_line_is_a_command_and_the_prefix_alone_asks_for_help():
    assert [each.verb for each in read("/bot cancel.\n/bot run\n/bot\n/bot --help")] == [
        *(Verb.CANCEL, Verb.RUN, Verb.HELP, Verb.HELP)
    ]


@pytest.mark.parametrize(
    ("line", "mistake", "says"),
    [
        ("traige", mistakes.UnknownVerb, "did you mean `triage`?"),
        ("rerun", mistakes.UnknownVerb, "did you mean `run`?"),
        ("dance", mistakes.UnknownVerb, "`cancel`"),
        ("soak --run 5", mistakes.UnknownOption, "did you mean `--runs`?"),
        ("triage --runs 5", mistakes.UnknownOption, "`--budget`"),
        ("soak -p evil_plugin", mistakes.UnknownOption, "no option"),
        ("soak --runs", mistakes.MissingValue, "--runs N"),
        ("soak --profile --runs 5", mistakes.MissingValue, "--profile NAME"),
        ("soak --runs 0", mistakes.BadValue, "from 1 to 100,000"),
        ("soak --load -1", mistakes.BadValue, "not `-1`"),
        ("soak --runs 1,5", mistakes.BadValue, "whole number"),
        ("soak --runs 1.000", mistakes.BadValue, "whole number"),
        ("soak --runs 5 --runs 6", mistakes.RepeatedOption, "twice"),
        ("soak --commit main", mistakes.BadValue, "commit's id"),
        ("soak `--rootdir=/`", mistakes.BadTest, "flag"),
        ("soak ./-x", mistakes.BadTest, "flag"),
        ("soak @arguments.txt", mistakes.BadTest, "flag"),
        ("soak a/../../b.py::t", mistakes.BadTest, "outside"),
        ("soak /etc/a.py", mistakes.BadTest, "outside"),
        ("soak a\x1bb", mistakes.BadTest, "control"),
        ("soak `a.py", mistakes.Unclosed, "never closed"),
        ("diverge a b", mistakes.TooManyTests, "one test"),
        ("cancel please", mistakes.TooManyTests, "no test"),
    ],
)
def test_a_mistake_is_named(line, mistake, says):
    with pytest.raises(mistake) as caught:
        parse(line)
    assert says in str(caught.value)


def test_a_number_past_the_limit_gets_the_limit():
    command = parse(f"soak --runs {'9' * 5000} --load 0 --until_fail --budget 3601")
    assert (command.runs, command.load, command.budget, command.until_fail) == (100_000, 0, 3600, True)
    assert command.lowered == ("runs", "budget")


PIECES = [
    *Verb,
    *(f"--{name}" for name in OPTIONS),
    *" \n`'\"[]-=,/.@\u2014",
    "..",
    "7",
    "99999999",
    "a.py::t",
]


@given(st.sampled_from(Verb), st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=12))
def test_any_text_gives_a_mistake_or_a_command_within_its_limits(verb, pieces):
    for joint in ("", " "):
        try:
            commands = read(f"/bot {verb} {joint.join(pieces)}")
        except mistakes.Mistake:
            continue
        for command in commands:
            assert len(command.tests) <= USAGE[command.verb].most_tests
            assert all(test.isprintable() and test[0] not in "-@/" for test in command.tests)
            for name in ("runs", "load", "budget"):
                assert getattr(command, name) is None or getattr(command, name) in OPTIONS[name].bounds


@given(
    st.text(
        st.characters(categories=("L", "N", "P", "S"), exclude_characters="`") | st.just(" "), max_size=30
    ),
    st.integers(1, 100_000),
    st.sampled_from(["--", "\u2014", "\u2013"]),
)
def test_an_id_in_backticks_comes_through_unchanged(parameter, runs, dashes):
    test = f"a.py::test_b[{parameter}]"
    assert read(f"/bot soak `{test}` {dashes}runs {runs:,}") == [BotCommand(Verb.SOAK, (test,), runs=runs)]


def test_the_allowance_counts_each_command_once_and_forgets_after_an_hour():
    taken = admit(admit({}, "a", 0, 2), "b", 10, 2)
    assert admit(taken, "b", 10, 2) == taken
    assert admit(taken, "c", 20, 2) is None
    assert admit(taken, "c", HOUR + 1, 2) == {"b": 10, "c": HOUR + 1}
