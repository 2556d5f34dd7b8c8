import sys

import pytest

import flakebot
from flakebot.__main__ import main
from flakebot.model.errors import UserError


@pytest.mark.parametrize(
    ("arguments", "status"),
    [(["triage", "test_a.py"], 2), (["run", "--budget", "9", "--", sys.executable, "-c", "exit(7)"], 7)],
)
def test_it_says_so_and_a_step_still_runs_its_command(monkeypatch, capsys, arguments, status):
    monkeypatch.setattr(sys, "argv", ["flakebot", *arguments])
    monkeypatch.setattr("flakebot.__main__.sys", OnWindows())
    with pytest.raises(SystemExit) as ended:
        main()
    assert ended.value.code == status
    assert capsys.readouterr().err.startswith("flakebot: Windows is not supported")


def test_so_does_the_library(monkeypatch):
    monkeypatch.setattr("flakebot.sys", OnWindows())
    with pytest.raises(UserError, match="WSL"):
        flakebot.triage("test_a.py")


class OnWindows:
    platform = "win32"

    def __getattr__(self, name):
        return getattr(sys, name)
