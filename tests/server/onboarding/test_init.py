import json
import re

import pytest

from flakebot.model.errors import UserError
from flakebot.server.onboarding.github_app import PERMISSIONS
from flakebot.settings.project import parse_project
from tests.support.repository import Repository
from tests.support.world import workflow


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    repository = Repository(tmp_path / "project")
    repository.commit({".gitea/workflows/ci.yml": workflow(["unit"]), "requirements.txt": "", "src/a.py": ""})
    monkeypatch.chdir(repository.folder / "src")
    return repository.folder


def test_it_writes_settings_once_and_shows_the_upload(flakebot, checkout):
    file = checkout / ".flakebot.toml"
    printed = flakebot("init", "--print").stdout
    assert not file.exists()
    assert "gitea-upload-artifact" in flakebot("init").stdout
    assert file.read_text() == printed

    file.write_text("# mine")
    assert "left as it is" in flakebot("init").stdout
    assert file.read_text() == "# mine"


def test_every_commented_setting_can_be_switched_on(flakebot, checkout):
    text = re.sub(r"^# (?=\[|\w+ = )", "", flakebot("init", "--print").stdout, flags=re.MULTILINE)
    project = parse_project(text.encode())
    assert project.environments["unit"].setup == ("uv pip install -r requirements.txt pytest",)
    assert (project.profile("busy").load, project.issues) == (4, parse_project(b"").issues)


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ((), "git checkout"),
        (("--github-app", "bot.example.org"), "bot.example.org"),
        (("--schema", "--labels"), "one of"),
        (("--labels",), "FLAKEBOT_FORGE"),
    ],
)
def test_bad_input_is_named(flakebot, tmp_path, monkeypatch, args, named):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=named):
        flakebot("init", *args)


def test_the_app_asks_for_permissions_that_github_has_and_cannot_push(flakebot, github_schemas):
    done = flakebot("init", "--github-app", "https://bot.example.org/")
    manifest = json.loads(done.stdout)
    assert manifest["hook_attributes"]["url"] == "https://bot.example.org/webhook"
    assert manifest["default_permissions"]["contents"] == "write"
    assert "https://github.com/settings/apps/new?" in done.stderr
    if github_schemas:
        known = github_schemas.rest.spec["components"]["schemas"]["app-permissions"]["properties"]
        assert all(level in known[name]["enum"] for name, level in PERMISSIONS.items())


def test_the_webhook_and_labels_are_created_once_by_whoever_may(flakebot, world):
    args = "init", "--webhook", "http://127.0.0.1:1", "--labels"
    as_admin = world.bot_env() | {"FLAKEBOT_TOKEN": world.tokens["owner"]}
    flakebot(*args, env=as_admin | {"FLAKEBOT_DRY_RUN": "1"})
    assert not world.labels()
    with pytest.raises(UserError, match="admin's token"):
        flakebot(*args, env=world.bot_env())
    assert "created a webhook" in flakebot(*args, env=as_admin).stdout
    assert "already has" in flakebot(*args, env=as_admin).stdout

    assert [hook["config"]["url"] for hook in world.api("GET", "/hooks")] == ["http://127.0.0.1:1/webhook"]
    assert {"flakebot", "flake", "cause:tolerance"} < set(world.labels())
    assert len(world.labels()) == len(set(world.labels()))
