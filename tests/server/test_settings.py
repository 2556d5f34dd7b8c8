import os
import re
from pathlib import Path

import pytest

from flakebot.model.errors import UserError
from flakebot.settings.bot import BotSettings, load_bot_settings
from flakebot.settings.project import parse_project

ROOT = Path(__file__).parents[2]
ENOUGH = {"FORGE": "gitea", "URL": "https://git.example/", "TOKEN": "t0ken", "REPOS": "a/b"}


@pytest.fixture
def load(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("FLAKEBOT_")]:
        monkeypatch.delenv(name)

    def load(text=None, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"FLAKEBOT_{name}", value)
        file = tmp_path / "bot.toml"
        file.write_bytes((text or "").encode())
        return load_bot_settings(file if text else None)

    return load


def test_variables_as_people_type_them(load):
    typed = {"FORGE": " Gitea", "TOKEN": "t0ken\r\n", "REPOS": "Boss/Shop, a/b ,,boss/shop", "SETUP_ENV": ""}
    settings = load(**ENOUGH | typed, DATABASE_URL="postgres://u:p@db/x", WEBHOOK_SECRET=" ")
    assert (settings.forge, settings.url, settings.repos) == (
        "gitea",
        "https://git.example",
        ("boss/shop", "a/b"),
    )
    assert settings.token.get_secret_value() == "t0ken" and not settings.webhook_secret
    assert settings.database == "postgresql+psycopg://u:p@db/x"


def test_variables_win_over_the_file(load):
    settings = load('\ufeffport = 1\r\nhost = "::1"\r\nrepos = ["c/d"]\r\n', **ENOUGH, PORT="2")
    assert (settings.port, settings.host, settings.repos) == (2, "::1", ("a/b",))
    assert settings.config.name == "bot.toml" and settings.data.is_absolute()


@pytest.mark.parametrize(
    ("text", "variables", "message"),
    [
        (None, {"FORGE": ""}, "FLAKEBOT_FORGE is required"),
        (None, {"FORGE": "gitlab"}, "FLAKEBOT_FORGE = 'gitlab'"),
        (None, {"URL": ""}, "Gitea needs its web address"),
        (None, {"URL": "git.example"}, "FLAKEBOT_URL = 'git.example'"),
        (None, {"TOKEN": ""}, "FLAKEBOT_TOKEN"),
        (None, {"REPOS": "a/b,../c"}, "'../c' is not of the form owner/name"),
        (None, {"FORK_SETUP_ENV": "KEY"}, "KEY, which setup_env does not"),
        (
            None,
            {"DATABASE_URL": "mysql://u:t0ken@db"},
            "FLAKEBOT_DATABASE_URL: must start with postgresql://",
        ),
        (None, {"DRY_RN": "1"}, "did you mean FLAKEBOT_DRY_RUN"),
        ("port = 0", {}, "bot.toml: port = 0"),
        ("prot = 1", {}, "unknown setting prot; did you mean port"),
        ("port = ", {}, "not valid TOML"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is_shown(load, text, variables, message):
    with pytest.raises(UserError, match=re.escape(message)) as caught:
        load(text, **ENOUGH | variables)
    assert "t0ken" not in str(caught.value)


def uncommented(name):
    return re.sub(r"^# (?=\w+ = |\[)", "", (ROOT / "config" / name).read_text(), flags=re.MULTILINE)


def test_the_examples_load_with_every_line_switched_on(load):
    assert load(uncommented("flakebot-serve.toml")).forge == "github"
    assert parse_project(uncommented("flakebot.example.toml").encode()).profile("threads").threads == 32


def test_the_manual_lists_every_setting():
    manual = (ROOT / "docs/settings.md").read_text()
    assert [name for name in BotSettings.model_fields if f"`{name}`" not in manual] == []
