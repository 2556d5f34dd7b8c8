import io
import sys
import threading
from dataclasses import replace

import pytest
from rich.console import Console

from flakebot.model.result import Progress, Proof, Repro, Result, Verdict
from flakebot.model.trial import Tally
from flakebot.render.progress import live_progress
from flakebot.render.terminal import print_result
from flakebot.render.text import harmless
from tests.support.results import AWKWARD, FLAKE, TEST, saying
from tests.support.world import until


def printed(result, **options):
    console = Console(file=io.StringIO(), **{"width": 100, "force_terminal": False, **options})
    print_result(result, console)
    return console.file.getvalue()


def test_it_gives_the_verdict_the_counts_and_the_cause():
    text = printed(FLAKE)
    for expected in (
        "flake",
        "not at fault",
        "52/2,000",
        "1.9% to 3.4%",
        "49/2,000",
        "tolerance",
        "atol=0.15",
    ):
        assert expected in text


@pytest.mark.parametrize("verdict", [None, *Verdict, *Proof])
def test_a_result_with_nothing_in_it_prints(verdict):
    text = printed(Result(TEST, verdict, interrupted=True))
    assert f"{verdict or 'soak'}" in text and "Stopped early" in text


def test_the_repro_is_neither_wrapped_nor_indented():
    command = f"python - <<'END'\nif True:\n\tprint('[bold]:smile:{'x ' * 200}')  \nEND"
    text = printed(replace(FLAKE, repro=Repro(command, Tally(1, 1))), width=40, force_terminal=True)
    assert f"\n{command}\n" in text


@pytest.mark.parametrize("untrusted", AWKWARD, ids=range(len(AWKWARD)))
def test_untrusted_text_cannot_steer_the_terminal(untrusted):
    text = printed(saying(untrusted))
    assert all(character.isprintable() or character in "\n\t" for character in text)
    assert harmless(untrusted) in text


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_bar_follows_other_threads_and_leaves_standard_output_alone(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    with live_progress() as watch:
        now = Progress("test_[red]\x07", "counting", Tally(3, 40), Tally(0, 41), 0.5)
        threading.Thread(target=watch, args=[now]).start()
        until(lambda: "head 3/40  base 0/41" in screen.getvalue(), "the bar")
        print("data")
    assert "test_[red]\\x07" in screen.getvalue()
    assert capsys.readouterr().out == "data\n"
