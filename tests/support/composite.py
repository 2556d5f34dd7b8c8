"""Executing the steps of action.yml as a runner does, and with them a job that Gitea has handed out."""

import base64
import json
import os
import re
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import yaml

from tests.support.processes import PACKAGES
from tests.support.world import git

ROOT = Path(__file__).parents[2]
ACTION = yaml.load((ROOT / "action.yml").read_text(), yaml.BaseLoader)
SCRIPTS = sysconfig.get_path("scripts")
BASH = ("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c")
INSTALLED = f"{SCRIPTS}/flakebot"
SANDBOX = {"FLAKEBOT_SANDBOX_PATHS": PACKAGES}
SETTINGS = f"""
[environments.linux]
jobs = ["test"]
runner = "pytest"
setup = []
env = {{ PYTHONPATH = "{PACKAGES}", PYTEST_DISABLE_PLUGIN_AUTOLOAD = "1" }}

[profiles.default]
seed = 1
jobs = 1

[profiles.nightly]
budget = 6
seed = 1
jobs = 1
"""
FLAKY = "import random\n\ndef test_coin():\n    assert random.random() < 0.5\n"


def clean_environment():
    """Without what a CI that runs these tests says about itself."""
    foreign = ("GITHUB_", "GITEA_", "RUNNER_", "FLAKEBOT_", "PYTEST_", "GITLAB_", "CI_", "JENKINS_")
    return {name: value for name, value in os.environ.items() if not name.startswith(foreign)}


def run_action(inputs, workspace, env, token="", matrix=None):
    """Returns the exit status and the log. An expression that is not a known name is an error."""
    assert inputs.keys() <= ACTION["inputs"].keys()
    known = {"github.action_path": str(ROOT), "github.token": token}
    known["toJSON(matrix)"] = json.dumps(matrix, indent=2)

    def fill(text):
        return re.sub(r"\$\{\{ (.*?) }}", lambda found: known[found[1]], text)

    for name, about in ACTION["inputs"].items():
        known[f"inputs.{name}"] = inputs.get(name, fill(about.get("default", "")))
    log = ""
    for step in ACTION["runs"]["steps"]:
        with tempfile.NamedTemporaryFile("r") as outputs:
            own = {name: fill(value) for name, value in step["env"].items()}
            done = subprocess.run(
                [*BASH, fill(step["run"])],
                cwd=Path(workspace, fill(step.get("working-directory", "."))),
                env=env | own | {"GITHUB_OUTPUT": outputs.name},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=600,
            )
            for name, _, value in (line.rstrip("\n").partition("=") for line in outputs):
                known[f"steps.{step['id']}.outputs.{name}"] = value
        log += done.stdout
        if done.returncode:
            break
    print(log)
    return done.returncode, log


def execute(job, env=None, **inputs):
    """Run a `GiteaJob`'s checkout and its use of the action, and end it. Its other steps only install."""
    context = job.context
    with tempfile.TemporaryDirectory() as temporary:
        workspace, event = Path(temporary, "workspace"), Path(temporary, "event.json")
        workspace.mkdir()
        event.write_text(json.dumps(context["event"]))
        names = (
            "server_url",
            "repository",
            "sha",
            "ref",
            "base_ref",
            "event_name",
            "job",
            "run_id",
            "workflow",
        )
        variables = clean_environment() | {f"GITHUB_{n.upper()}": context.get(n) or "" for n in names}
        variables |= {"GITHUB_ACTIONS": "true", "GITEA_ACTIONS": "true", "GITHUB_EVENT_PATH": str(event)}
        variables |= {"RUNNER_TEMP": temporary, "GITHUB_WORKSPACE": str(workspace), **(env or {})}
        *before, last = job.steps
        if any("actions/checkout" in step.get("uses", "") for step in before):
            _check_out(context, workspace)
        assert "flakebot" in last["uses"]
        status, log = run_action(last["with"] | inputs, workspace, variables, job.token)
    job.finish("failure" if status else "success", log)
    return status, log


def _check_out(context, folder):
    """As actions/checkout does it with `persist-credentials: false`."""
    basic = base64.b64encode(f"x-access-token:{context['token']}".encode()).decode()
    git(folder, "init", "--quiet")
    git(folder, "remote", "add", "origin", f"{context['server_url'].rstrip('/')}/{context['repository']}")
    git(
        folder,
        "-c",
        f"http.extraheader=Authorization: Basic {basic}",
        "fetch",
        "--quiet",
        "--depth=1",
        "origin",
        context["ref"],
    )
    git(folder, "checkout", "--quiet", "--detach", "FETCH_HEAD")
