import os

import pytest
from typer.testing import CliRunner

from flakebot.cli import app


@pytest.fixture
def flakebot(monkeypatch, tmp_path):
    """Runs a command in this process. A `UserError` comes through."""
    for name in os.environ:
        if name.startswith("FLAKEBOT_"):
            monkeypatch.delenv(name)

    def run(*args, env=None):
        variables = {"FLAKEBOT_DATA": str(tmp_path / "data"), **(env or {})}
        return CliRunner().invoke(app, args, env=variables, catch_exceptions=False)

    return run
