"""A runner whose every trial is a process of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from flakebot.model.profile import Profile
from flakebot.model.trial import Isolation, Seeds, Trial
from flakebot.runners.programs.builds import Builds
from flakebot.runners.programs.worker import SessionWorker, TrialSetting, source_of
from flakebot.runners.protocol import Checkout


class ProgramRunner(ABC):
    isolations: tuple[Isolation, ...] = (Isolation.PROCESS,)
    serial = seeded = sees_reads = False

    def __init__(self, checkout: Checkout, profile: Profile) -> None:
        self._checkout, self._profile = checkout, profile
        self._builds, self._source = Builds(checkout), source_of(checkout)

    def worker(self, tree: Path, scratch: Path) -> SessionWorker:
        return SessionWorker(self._checkout, self._profile, self._builds, self._prepare, tree, scratch)

    def scopes(self, test: str, changed: Sequence[str]) -> list[tuple[str, ...]]:
        return [(".",)]

    def with_options(self, options: Sequence[str]) -> dict[str, str]:
        return {}

    @abstractmethod
    def _prepare(self, setting: TrialSetting) -> Callable[[Seeds], Trial]:
        """Does what a request's trials share, and gives the function that runs one."""
