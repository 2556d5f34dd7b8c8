"""`flakebot serve` as a process, with the real sandbox and engine."""

import os
import signal
import socket
import subprocess
import sys
import sysconfig
from contextlib import closing, suppress

import httpx
import pytest

from flakebot.store import Store
from tests.support.bot import junit
from tests.support.gitea import free_port
from tests.support.programs import need
from tests.support.world import until

PACKAGES = sysconfig.get_path("purelib")
TEST = "tests/test_estimate.py::test_slope"
PROJECT = {
    ".flakebot.toml": f"""
[environments.linux]
runner = "pytest"
setup = []
env = {{ PYTHONPATH = "{PACKAGES}", PYTEST_DISABLE_PLUGIN_AUTOLOAD = "1" }}

[profiles.default]
budget = 200
seed = 1
jobs = 1
""",
    "tests/test_estimate.py": """
import os
import random

def slope():
    assert not any(name.endswith("TOKEN") for name in os.environ)
    return random.choice([1, 1, 3])

def test_slope():
    assert slope() < 2
""",
}


@pytest.fixture
def serve(tmp_path):
    started = []

    def serve(variables, port):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("FLAKEBOT_")}
        own = {"FLAKEBOT_DATA": str(tmp_path / "data"), "FLAKEBOT_PORT": str(port)}
        with (tmp_path / "log").open("a") as log:
            command = [sys.executable, "-m", "flakebot", "serve"]
            started.append(subprocess.Popen(command, env=inherited | own | variables, stderr=log))
        return started[-1]

    yield serve
    for process in started:
        process.kill()
        process.wait()
    print((tmp_path / "log").read_text())


def test_a_red_run_becomes_one_issue_though_the_bot_is_killed_under_it(gitea_world, serve, tmp_path):
    need("bwrap")
    world, port = gitea_world, free_port()
    variables = world.bot_env() | {"FLAKEBOT_SANDBOX_PATHS": PACKAGES}

    def listening():
        assert bot.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/healthz", timeout=60, trust_env=False).is_success

    bot = serve(variables, port)
    world.send_webhooks_to(f"http://127.0.0.1:{port}/webhook")
    sha = world.commit(PROJECT)
    until(listening, "the bot to listen")
    world.end_ci(sha, artifacts={"junit": {"junit.xml": junit([TEST])}})
    with closing(Store(f"sqlite:///{tmp_path}/data/flakebot.db")) as store:
        until(lambda: any(job.queue == "trials" and job.starts for job in store.jobs.unfinished()), "triage")
        bot.kill()
        bot.wait()
        assert world.issues() == []
        bot = serve(variables, port)
        until(lambda: not store.jobs.unfinished(), "the job to be resumed and finished", timeout=400)

    (issue,) = world.issues()
    assert {"flake", "cause:unseeded-rng"} <= issue.labels and "```sh" in issue.body
    assert world.status(sha).state == "success"
    bot.send_signal(signal.SIGTERM)
    assert bot.wait(120) == 0
    log = (tmp_path / "log").read_text()
    assert "Traceback" not in log and world.token not in log


def test_a_port_that_is_taken_is_named(serve, tmp_path):
    variables = {"FORGE": "gitea", "URL": "http://127.0.0.1", "TOKEN": "t", "REPOS": "a/b", "SANDBOX": "none"}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        variables["URL"] += f":{port}"
        assert serve({f"FLAKEBOT_{name}": value for name, value in variables.items()}, port).wait(180) == 2
    assert f"flakebot: cannot listen on 127.0.0.1:{port}" in (tmp_path / "log").read_text()
