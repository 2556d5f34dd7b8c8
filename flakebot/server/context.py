"""All that a job works with."""

import logging
from dataclasses import dataclass, field
from typing import Protocol

from flakebot.forges.connect import connect
from flakebot.forges.errors import TooLarge, Unsupported
from flakebot.forges.protocol import Actions, Code, Forge, Tracker
from flakebot.model.errors import UserError
from flakebot.render.place import Place
from flakebot.server.engines import EngineFactory, SandboxedEngines, open_workspaces
from flakebot.server.member import Member
from flakebot.server.publisher import Publisher
from flakebot.server.queue.client import Queue
from flakebot.settings.bot import BotSettings
from flakebot.settings.masking import Masker
from flakebot.settings.project import FILE_NAME, ProjectSettings, parse_project
from flakebot.store import Store
from flakebot.workspaces.sandboxed import Mirror, Workspaces

log = logging.getLogger(__name__)


class Reader(Code, Actions, Tracker, Protocol):
    """A repository without its writes, which are the publisher's alone."""


@dataclass(frozen=True)
class Bot:
    settings: BotSettings
    store: Store
    queue: Queue
    forge: Forge
    workspaces: Workspaces
    engines: EngineFactory
    mask: Masker
    member: Member
    given_project: ProjectSettings | None = field(default=None, kw_only=True)
    """Settings that a CI job has already read from a commit that it trusts."""

    def repo(self, name: str) -> Reader:
        return self.forge.repo(name)

    def publisher(self, repo: str) -> Publisher:
        return Publisher(self.forge, repo, self.store, self.mask, dry_run=self.settings.dry_run)

    def place(self, head: str, base: str | None = None, *, on_default_branch: bool = False) -> Place:
        """For a comment or an issue. With no server, nothing may be there to read a command."""
        prefix = "" if self.forge.me().in_job else self.settings.command_prefix
        return Place(on_default_branch, prefix=prefix, head=head, base=base)

    def mirror(self, repo: str) -> Mirror:
        reader = self.repo(repo)
        return self.workspaces.mirror(repo, reader.git_access().url, lambda: reader.git_access().secrets[0])

    def default_branch(self, repo: str) -> str:
        return self.repo(repo).info().default_branch

    def project(self, repo: str) -> ProjectSettings:
        """From the default branch, never from a pull request. Raises `UserError` if the file is wrong."""
        if self.given_project:
            return self.given_project
        try:
            content = self.repo(repo).file(FILE_NAME, self.default_branch(repo))
        except TooLarge:
            raise UserError(f"{FILE_NAME} is too large") from None
        return parse_project(content or b"")

    def project_or_default(self, repo: str) -> ProjectSettings:
        """For work that must go on when the file is wrong, such as reporting that it is."""
        try:
            return self.project(repo)
        except UserError as error:
            log.warning("%s: %s", repo, error)
            return ProjectSettings()

    def close(self) -> None:
        self.forge.close()
        self.store.close()


def open_forge(settings: BotSettings, *, in_job: bool = False) -> Forge:
    """Makes no request."""
    token = settings.token.get_secret_value() if settings.token else None
    return connect(
        settings.forge,
        settings.url,
        token=token,
        app_id=settings.app_id,
        app_key=_key(settings),
        in_job=in_job,
    )


def check_forge(forge: Forge, settings: BotSettings) -> None:
    """Raises `Unsupported` if these settings cannot work, or would be unsafe, with this server."""
    forge.check()
    if settings.ci_forks and not forge.limits_job_tokens():
        raise Unsupported(
            "`ci_forks` needs Gitea 1.26 or later: this server ignores a workflow's `permissions`, "
            "so a fork's code would get a token that can push"
        )


def _key(settings: BotSettings) -> str | None:
    try:
        return settings.app_key.read_text(errors="replace") if settings.app_key else None
    except OSError as error:
        raise UserError(f"cannot read the App's key in {settings.app_key}: {error.strerror}") from None


def open_bot(settings: BotSettings, *, in_job: bool = False) -> Bot:
    """Opens the database. Makes no request to the forge, and runs no job."""
    try:
        settings.data.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise UserError(f"cannot use {error.filename}: {error.strerror}") from None
    forge = open_forge(settings, in_job=in_job)
    store = Store(settings.database)
    workspaces = open_workspaces(settings)
    mask = Masker([*settings.secrets(), _key(settings) or ""])
    member = Member(settings, store)
    return Bot(settings, store, Queue(store), forge, workspaces, SandboxedEngines(workspaces), mask, member)
