"""`flakebot comment` and `flakebot nightly --in-ci`, without the action around them."""

import os
import subprocess

import pytest
from typer.testing import CliRunner

from flakebot.cli import app
from flakebot.model.errors import UserError
from tests.support.bot import junit
from tests.support.composite import FLAKY, INSTALLED, SANDBOX, SETTINGS, clean_environment
from tests.support.programs import need
from tests.support.world import until

JOB = {"GITHUB_SERVER_URL": "http://127.0.0.1:9", "GITHUB_REPOSITORY": "a/b", "FLAKEBOT_TOKEN": "t"}


@pytest.mark.parametrize(
    ("args", "env", "named"),
    [
        ("comment", {}, "GITHUB_EVENT_PATH"),
        (f"comment --event {os.devnull}", {}, "not an issue_comment event"),
        ("nightly --in-ci --queue", {}, "--queue"),
        ("nightly --in-ci", {"FLAKEBOT_TOKEN": ""}, "FLAKEBOT_TOKEN"),
        ("nightly --in-ci", {"FLAKEBOT_SANDBOX": "none"}, "bubblewrap"),
    ],
)
def test_what_is_missing_is_named(args, env, named):
    with pytest.raises(UserError, match=named):
        CliRunner().invoke(app, args, env=JOB | {"GITHUB_EVENT_PATH": None} | env, catch_exceptions=False)


def test_on_github_a_bare_command_takes_what_failed_in_ci_and_a_cancelled_job_says_so(github_world, tmp_path):
    need("bwrap")
    world = github_world
    world.hub.hold = True
    world.send_webhooks_to(JOB["GITHUB_SERVER_URL"])
    world.commit({".flakebot.toml": SETTINGS, "test_a.py": FLAKY})
    pull = world.open_pull({"README.md": "Words."})
    world.end_ci(pull.sha, artifacts={"junit": {"junit.xml": junit(["test_a.py::test_coin"])}})
    world.comment(pull.number, "/bot soak --runs 4\n/bot soak --runs 100000")
    (event := tmp_path / "event.json").write_bytes(world.hub.deliveries[-1].body)

    job = {"GITHUB_SERVER_URL": world.url, "GITHUB_REPOSITORY": world.repo, "FLAKEBOT_TOKEN": world.token}
    command, env = [INSTALLED, "comment", "--event", event], clean_environment() | SANDBOX | job
    with subprocess.Popen(command, env=env) as process:
        try:
            until(lambda: process.poll() is not None or "/4" in str(world.bot_said(pull.number)), "an answer")
        finally:
            process.terminate()
    short, long = world.bot_said(pull.number)
    assert "test_a.py::test_coin" in short and "/4" in short
    assert "Cancelled" in long and "workflow run" in long
