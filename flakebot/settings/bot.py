"""The operator's settings: a TOML file, with `FLAKEBOT_*` variables laid over it."""

import difflib
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from flakebot.model.errors import UserError
from flakebot.settings.project import AnyCase
from flakebot.settings.toml import MAX_BYTES, did_you_mean, parse_toml

PREFIX = "FLAKEBOT_"
MOST_LABELS = 8
"""A worker listens to a queue for each subset of them."""


def _split(value: Any) -> Any:
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        return value
    return tuple(dict.fromkeys(item.strip() for item in items if item.strip()))


def _repositories(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if not re.fullmatch(r"(?!\.+/)[\w.-]+/(?!\.+$)[\w.-]+", name, re.ASCII):
            raise ValueError(f"{name!r} is not of the form owner/name")
    if not names:
        raise ValueError("name at least one repository")
    # Both forges ignore letter case in names, so one spelling is used everywhere.
    return tuple(dict.fromkeys(name.lower() for name in names))


def _web_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must be a web address such as https://gitea.example.com")
    return url.rstrip("/")


def _database(url: SecretStr) -> SecretStr:
    scheme, _, rest = url.get_secret_value().partition("://")
    if scheme not in ("postgres", "postgresql", "postgresql+psycopg"):
        raise ValueError("must start with postgresql://; leave it out for SQLite in the data folder")
    return SecretStr(f"postgresql+psycopg://{rest}")


def _labels(names: tuple[str, ...]) -> tuple[str, ...]:
    labels = sorted({word for name in names for word in name.lower().split()})
    if len(labels) > MOST_LABELS:
        raise ValueError(f"a worker may carry at most {MOST_LABELS} labels")
    return tuple(labels)


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split)]
Secret = Annotated[SecretStr, BeforeValidator(lambda v: v.strip() if isinstance(v, str) else v)]
Place = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]


class BotSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        str_strip_whitespace=True,
        use_attribute_docstrings=True,
    )

    forge: Annotated[Literal["github", "gitea"], AnyCase]
    url: Annotated[str, AfterValidator(_web_address)] = "https://github.com"
    """The forge's web address."""
    token: Secret | None = None
    """The token of the bot's account."""
    app_id: str | None = Field(None, coerce_numbers_to_str=True)
    """A GitHub App's id or client id, in place of a token."""
    app_key: Place | None = None
    """The file that holds the App's private key."""
    webhook_secret: Secret | None = None
    """Without it, deliveries are refused and polling alone serves."""
    repos: Annotated[Names, AfterValidator(_repositories)]
    """The repositories to watch, as `owner/name`."""

    config: Place | None = None
    """The file that these settings came from. The sandbox hides it."""
    data: Place = Path("~/.local/share/flakebot")
    """The folder for the database, git mirrors and checkouts."""
    database_url: Annotated[Secret, AfterValidator(_database)] | None = None
    """PostgreSQL, for a fleet."""
    host: str = "127.0.0.1"
    port: int = Field(8080, ge=1, le=65_535)
    dashboard_password: Annotated[Secret, Field(min_length=12)] | None = None
    """Switches the dashboard on, behind a login."""

    setup_env: Names = ()
    """Variables that are passed to the set-up step. Their values are masked wherever they appear."""
    fork_setup_env: Names = ()
    """Those of `setup_env` that a fork's set-up may see too."""
    private_submodules: Names = ()
    """Repositories on the forge, as `owner/name`, that a watched one may fetch as a submodule."""
    sandbox: Annotated[Literal["bubblewrap", "none"], AnyCase] = "bubblewrap"
    """`none` runs the repositories' code with the bot's own rights."""
    sandbox_memory: float = Field(8, gt=0)
    """GiB for each process that is started, with its children."""
    sandbox_processes: int = Field(2048, ge=16)
    sandbox_paths: Names = ()
    """Folders that set-up and trials may read, such as data sets."""
    sandbox_devices: Names = ()
    """Devices that they may use, such as `/dev/nvidia0`."""
    trial_network: bool = False
    """Whether trials reach the network. Set-up always does."""
    setup_timeout: float = Field(1800, gt=0, le=86_400)
    """Seconds for installing a project."""

    command_prefix: str = Field("/bot", pattern=r"^\S+$")
    commands_per_hour: int = Field(20, ge=1, le=10_000)
    """For each person in each repository."""
    nightly: bool = True
    """Whether the clock starts the nightly triage. Each repository says when."""
    dry_run: bool = False
    """Log every write to the forge, and make none."""
    poll_interval: float = Field(60, ge=0.1, le=86_400)
    """Seconds between looks for runs and commands that no webhook brought."""
    concurrency: int = Field(1, ge=0, le=256)
    """Jobs that run trials at the same time, in this process."""
    mass_failure: int = Field(10, ge=2, le=10_000)
    """A run in which this many tests fail is one event, with one report."""
    retry_delay: float = Field(10, gt=0, le=3600)
    """Seconds before a job is tried again. The wait doubles each time."""
    drain: float = Field(20, ge=0, le=86_400)
    """Seconds that running jobs get to end after SIGTERM. The rest resume at the next start."""

    labels: Annotated[Names, AfterValidator(_labels)] = ()
    """What this machine offers, such as `gpu`, to the environments that ask for it."""
    takeover: float = Field(60, ge=1, le=86_400)
    """Seconds of silence after which a worker's jobs go to another."""
    worker_wait: float = Field(3600, gt=0)
    """Seconds for which a job waits while no live worker has its labels."""
    ci_forks: bool = False
    """Whether a fork's code may go to the repository's own runners. Only for throwaway runners."""
    ci_wait: float = Field(7200, gt=0, le=604_800)
    """Seconds for a dispatched run to find a runner and set itself up."""
    queue_limit: int = Field(10_000, ge=1)
    """Unfinished jobs of one repository, past which new events are left to a later poll."""
    keep_history: int = Field(365, ge=1, le=36_500)
    """Days for which CI runs and the results of trials are kept."""
    keep_caches: int = Field(7, ge=0, le=36_500)
    """Days for which unused builds, caches and git mirrors are kept."""
    log_format: Annotated[Literal["text", "json"], AnyCase] = "text"

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.forge == "gitea" and self.url == "https://github.com":
            raise ValueError(f"Gitea needs its web address in url ({PREFIX}URL)")
        if (self.app_id is None) != (self.app_key is None):
            raise ValueError("a GitHub App needs both app_id and app_key")
        if self.app_id and self.forge != "github":
            raise ValueError("app_id is for GitHub; Gitea needs a token")
        if not self.app_id and not self.token:
            raise ValueError(f"set token ({PREFIX}TOKEN), or app_id and app_key for a GitHub App")
        if not self.concurrency and not self.database_url:
            raise ValueError("concurrency 0 leaves trials to workers, which need a database_url")
        if strays := set(self.fork_setup_env) - set(self.setup_env):
            raise ValueError(f"fork_setup_env names {', '.join(sorted(strays))}, which setup_env does not")
        return self

    @property
    def database(self) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        # A dry run keeps a record of its own, or a real run would later skip all that it had seen.
        return f"sqlite:///{self.data / ('dry-run.db' if self.dry_run else 'flakebot.db')}"

    def setup_variables(self) -> dict[str, str]:
        return {name: os.environ[name] for name in self.setup_env if name in os.environ}

    def secrets(self) -> list[str]:
        """All that must never be logged or posted."""
        own = [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]
        return [*own, *self.setup_variables().values()]


def load_bot_settings(file: Path | None = None) -> BotSettings:
    """Read `file`, or else the one that `FLAKEBOT_CONFIG` names, if any. Variables win over it."""
    variables = {
        name.upper().removeprefix(PREFIX).lower(): value
        for name, value in os.environ.items()
        if name.upper().startswith(PREFIX) and value
    }
    file = file or (Path(variables["config"]) if "config" in variables else None)
    written = _read(file) if file else {}
    values = {key: value for key, value in written.items() if key not in variables}
    known = set(BotSettings.model_fields)
    if unknown := sorted(written.keys() - known):
        raise UserError(f"{file}: unknown setting {unknown[0]}{did_you_mean(unknown[0], known)}")
    for key in variables.keys() - known:
        # Other variables may share the prefix, so only a near miss is taken for a mistake.
        if near := difflib.get_close_matches(key, known, n=1, cutoff=0.88):
            raise UserError(
                f"unknown variable {PREFIX}{key.upper()}; did you mean {PREFIX}{near[0].upper()}?"
            )
    try:
        return BotSettings(**{**values, "config": file})
    except ValidationError as error:
        raise UserError("\n".join(_explain(p, file, values) for p in error.errors())) from None


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            return parse_toml(stream.read(MAX_BYTES + 1), str(file))
    except OSError as error:
        raise UserError(f"cannot read the settings in {file}: {error.strerror}") from None


def _explain(problem: Any, file: Path | None, from_file: dict[str, Any]) -> str:
    message: str = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return message
    key = problem["loc"][0]
    if problem["type"] == "missing":
        return f"{PREFIX}{key.upper()} is required (or `{key}` in the file given by --config)"
    name = f"{file}: {key}" if key in from_file else f"{PREFIX}{key.upper()}"
    is_secret = "SecretStr" in str(BotSettings.model_fields[key].annotation)
    return f"{name}: {message}" if is_secret else f"{name} = {problem['input']!r}: {message}"
