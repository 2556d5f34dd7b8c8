"""The templates and the action's steps, in jobs that a real Gitea hands out with its own tokens."""

import os

from tests.support.composite import FLAKY, INSTALLED, ROOT, SANDBOX, SCRIPTS, SETTINGS, execute
from tests.support.programs import need

BOT = "gitea-actions"


def start(world, name, files):
    """A repository whose only workflow is this template."""
    template = (ROOT / f"config/{name}-gitea.yml").read_text()
    return world.commit({".gitea/workflows/ci.yml": template, ".flakebot.toml": SETTINGS, **files})


def said(world, number):
    return [comment.body for comment in world.comments(number, by=BOT)]


def test_the_step_installs_itself_and_excuses_an_old_failure(gitea_world):
    world = gitea_world
    as_in_the_job = f"'FLAKEBOT_TOKEN' not in os.environ and sys.executable.startswith({SCRIPTS!r})"
    tests = (
        f"import os, sys\n\ndef test_old():\n    assert 0\n\ndef test_job():\n    assert {as_in_the_job}\n"
    )
    world.end_ci(start(world, "step", {"test_a.py": tests}), "cancelled")
    slow_plugins = "-p no:hypothesispytest -p no:xdist -p no:xdist.looponfail -p no:anyio"
    env = {"PATH": f"{SCRIPTS}:{os.environ['PATH']}", "PYTEST_ADDOPTS": slow_plugins}

    pull = world.open_pull({"README.md": "Words."})
    status, log = execute(world.take_job(pull.sha), env)
    assert status == 0
    assert log.count("1 failed, 1 passed") == 1
    (comment,) = said(world, pull.number)
    assert "broken" in comment and "test_old" in comment


def test_a_comment_runs_a_forks_code_only_as_a_writer_named_it_and_away_from_the_token(gitea_world):
    need("bwrap")
    world = gitea_world
    start(world, "comments", {})
    alone = "import os\n\ndef test_alone():\n    assert 'FLAKEBOT_TOKEN' not in os.environ\n"
    alone += f"    assert not os.path.exists('/proc/{os.getpid()}/environ')\n"
    pull = world.open_pull({"test_a.py": alone}, fork=True)
    soak = f"/bot soak test_a.py --runs 3 --commit {pull.sha}"

    def ask(body, by="writer"):
        world.comment(pull.number, body, by=by)
        return execute(world.take_job(), SANDBOX, program=INSTALLED)

    # The template's `if` would have stopped this job, but nothing may depend on that.
    assert ask(soak, by="reader")[0] == 0
    assert ask(f"/bot soak test_a.py\n/bot cancel\n{soak}")[0] == 0

    refused, unnamed, cancel, soaked = said(world, pull.number)
    assert "Only people with write access" in refused
    assert "Nothing was run" in unnamed and f"--commit {pull.sha}" in unnamed
    assert "Actions page" in cancel
    assert "test_a.py::test_alone" in soaked and "0/3" in soaked


def test_the_nightly_files_a_flake_once(gitea_world):
    need("bwrap")
    world = gitea_world
    start(world, "nightly", {"test_a.py": FLAKY})

    def night(budget):
        world.api("POST", "/actions/workflows/ci.yml/dispatches", ref="main")
        assert execute(world.take_job(), SANDBOX, program=INSTALLED, budget=str(budget))[0] == 0
        return sorted(world.issues(), key=lambda issue: "test_coin" not in issue.title)

    # On a busy machine, a short night ends before the flake is shown.
    assert any(len(night(budget)) > 1 for budget in (24, 60, 180))
    flake, digest = night(6)
    assert "test_coin" in flake.title and flake.author == BOT
    assert "Nightly triage" in digest.body
