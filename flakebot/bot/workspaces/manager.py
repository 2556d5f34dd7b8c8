"""The bot's checkouts."""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import timedelta
from pathlib import Path

from flakebot.bot.workspaces.folders import folder_name
from flakebot.bot.workspaces.mirror import Mirror
from flakebot.bot.workspaces.scope import Scope
from flakebot.runners.protocol import Checkout
from flakebot.settings.project import Environment
from flakebot.soak.sandbox import Sandbox


class Workspaces:
    def __init__(
        self,
        folder: Path,
        sandbox: Sandbox,
        *,
        setup_env: Mapping[str, str] = {},
        fork_safe: Collection[str] = (),
        setup_timeout: float = 1800,
    ) -> None:
        """`setup_env` holds the values for set-up, and `fork_safe` names those that forks get too."""
        self._folder = folder

    def mirror(self, repository: str, url: str, token: Callable[[], str | None] = lambda: None) -> Mirror:
        """`token` is called for each fetch, since an App's tokens expire."""
        return Mirror(self._folder / folder_name(repository.lower()), url, token)

    @contextlib.contextmanager
    def checkout(
        self,
        mirror: Mirror,
        commit: str,
        environment: Environment,
        scope: Scope,
        *,
        stop: threading.Event | None = None,
    ) -> Iterator[Checkout]:
        """Fetch, set up, and afterwards remove. Raises `SetupFailed`, `UnknownCommit` or `FetchFailed`."""
        raise NotImplementedError
        yield

    def prune(self, unused_for: timedelta = timedelta(days=7)) -> int:
        """Remove what killed jobs left, and builds, caches and mirrors unused that long. Returns how many."""
        raise NotImplementedError
