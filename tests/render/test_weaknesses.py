import io
from dataclasses import replace

import pytest
from rich.console import Console

from flakebot.model.result import Arm, Repro, Verdict, Weakness, WeaknessFinding
from flakebot.model.trial import Tally
from flakebot.render.html import to_html
from flakebot.render.json import to_json
from flakebot.render.markdown import result_markdown
from flakebot.render.terminal import print_result
from tests.support.results import FLAKE

LEFT = WeaknessFinding(
    Weakness.LEFTOVER_STATE,
    "Its first run changes `shop.COMMANDS`.",
    "Undo that.",
    (Arm("on the second run", Tally(8, 8)), Arm("on the first", Tally(0, 8))),
    ("It is changed at `shop.py:5`.",),
    repro=Repro("run-it-twice", Tally(2, 2)),
)
WEAK = replace(FLAKE, verdict=Verdict.NOT_REPRODUCED, findings=(), repro=None, weakness_findings=(LEFT,))


def on_a_terminal(result):
    console = Console(file=io.StringIO(), width=200)
    print_result(result, console)
    return console.file.getvalue()


@pytest.mark.parametrize(
    "view", [on_a_terminal, result_markdown, lambda r: to_html([r]), lambda r: to_json([r])]
)
def test_every_view_says_what_was_left_and_how_to_see_it(view):
    shown = view(WEAK)
    for text in ("leftover-state", "shop.COMMANDS", "shop.py:5", "on the second run", "run-it-twice"):
        assert text in shown


def test_a_weakness_excuses_nothing():
    assert WEAK.blocks
    assert not WEAK.causes
