import json
import sysconfig

import pytest

from tests.support.gitea import free_port
from tests.support.programs import need

# Borrowing our own pytest keeps the set-up off the network.
PACKAGES = sysconfig.get_path("purelib")
SETTINGS = f'[environments.linux]\nrunner = "pytest"\nsetup = []\nenv = {{PYTHONPATH = "{PACKAGES}"}}\n'
TESTS = "import pytest\n\n@pytest.mark.skip\ndef test_later(): pass\n\ndef test_sum(): assert 1 + 1 == 2\n"


@pytest.fixture
def doctor(flakebot):
    """The findings by check. The exit status must agree with them, and each problem must come with a fix."""
    need("bwrap")

    def run(world, *args, **settings):
        env = world.bot_env() | {f"FLAKEBOT_{name.upper()}": value for name, value in settings.items()}
        done = flakebot("doctor", "--json", *args, env=env)
        checks = json.loads(done.stdout)["checks"]
        assert done.exit_code == any(check["state"] == "failed" for check in checks)
        assert all(check["fix"] for check in checks if check["state"] in ("failed", "warning"))
        return {check["check"]: f"{check['state']}: {check['detail']} / {check['fix']}" for check in checks}

    return run


def test_a_sound_set_up_passes_every_check_and_runs_a_test(doctor, github_world):
    github_world.use_app()
    sha = github_world.commit({"test_a.py": TESTS, ".flakebot.toml": SETTINGS})
    github_world.end_ci(sha, "success", artifacts={"junit": {"junit.xml": "<testsuite/>"}})
    found = doctor(github_world, sandbox_paths=PACKAGES)
    assert [text for text in found.values() if not text.startswith("ok")] == []
    assert "test_a.py::test_sum passed" in found["test"]
    assert (github_world.issues(), github_world.state.statuses) == ([], [])


def test_a_job_with_services_needs_a_container_engine(doctor, github_world, monkeypatch):
    monkeypatch.setattr("flakebot.workspaces.sandboxed.images.ENGINES", ())
    job = {"services": {"db": {"image": "postgres:16"}}, "steps": [{"run": "pytest"}]}
    github_world.commit({".github/workflows/ci.yml": json.dumps({"on": {}, "jobs": {"test": job}})})
    found = doctor(github_world)
    for check in ("images", "test"):
        assert found[check].startswith("failed")
        assert all(word in found[check] for word in ("postgres:16", "Podman or Docker", "containers = false"))


def test_a_set_up_that_fails_shows_its_log_with_secrets_masked(doctor, github_world, monkeypatch):
    monkeypatch.setenv("INDEX_PASSWORD", "correct-horse")
    settings = '[environments.linux]\nsetup = ["echo no wheel for $INDEX_PASSWORD; false"]'
    github_world.commit({"test_a.py": TESTS, ".flakebot.toml": settings})
    found = doctor(github_world, setup_env="INDEX_PASSWORD")["test"]
    assert found.startswith("failed") and "no wheel for" in found and "correct-horse" not in found


def test_rights_webhook_and_project_file_are_each_judged(doctor, world):
    assert "push a commit to main" in doctor(world)["rights"]
    world.commit({".flakebot.toml": "[issues]\ndaily_caps = 1"})
    found = doctor(world, "--no-test")
    assert [found[check].partition(":")[0] for check in ("rights", "webhook", "CI")] == [
        "ok",
        "skipped",
        "warning",
    ]
    assert "did you mean daily_cap" in found["project"]

    assert "may only read" in doctor(world, token=world.tokens["reader"])["rights"]
    assert "FLAKEBOT_REPOS" in doctor(world, repos="owner/absent")["rights"]
    assert "FLAKEBOT_TOKEN" in doctor(world, token="expired")["forge"]
    assert "init --webhook" in doctor(world, token=world.tokens["owner"])["webhook"]
    config = {"url": "http://127.0.0.1:1/webhook", "content_type": "json", "secret": "s"}
    kind = {"type": "gitea"} if world.kind == "gitea" else {}
    world.api("POST", "/hooks", **kind, active=True, events=["push", "issue_comment"], config=config)
    assert "not sent: workflow_run" in doctor(world, token=world.tokens["owner"])["webhook"]


def test_a_gitea_token_without_a_scope_is_found_out(doctor, gitea_world):
    gitea_world.commit({"a": "1"})

    def with_scopes(*scopes):
        return doctor(gitea_world, "--no-test", token=gitea_world.server.token("flakebot", scopes))

    assert "read:user" in with_scopes("write:repository")["forge"]
    assert "for: issues /" in with_scopes("write:repository", "read:issue", "read:user")["rights"]
    assert "for: actions, statuses /" in with_scopes("read:repository", "write:issue", "read:user")["rights"]


def test_parts_that_are_down_or_missing_are_named(doctor, github_world):
    github_world.use_app()
    github_world.commit({"a": "1"})
    del github_world.hub.app_rights["checks"]
    github_world.hub.app_events.remove("push")
    nowhere = f"127.0.0.1:{free_port()}"
    found = doctor(github_world, database_url=f"postgresql://u:hunter2@{nowhere}/d", sandbox_paths="/absent")
    assert found["database"].startswith("failed") and "hunter2" not in found["database"]
    assert "/absent" in found["sandbox"] and found["test"].startswith("skipped")
    assert "for: checks" in found["rights"] and "not sent: push" in found["webhook"]
    assert "FLAKEBOT_URL" in doctor(github_world, url=f"http://{nowhere}")["forge"]
