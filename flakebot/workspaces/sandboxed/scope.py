"""Whose code a checkout holds, which decides what it may share."""

from dataclasses import dataclass

from flakebot.workspaces.folders import folder_name


@dataclass(frozen=True, slots=True)
class TrustScope:
    """A scope writes only its own builds and caches. It reads those, and the default branch's builds."""

    change: str | None
    """Names one change, such as `pull/12` or `branch/next`. None is for commits on the default branch."""
    fork: bool = False
    """A fork's set-up gets only the variables that are marked safe."""

    def __post_init__(self) -> None:
        if self.fork and self.change is None:
            raise ValueError("a fork's code is never in the default branch's scope")

    @property
    def folder(self) -> str:
        if self.change is None:
            return "default"
        return folder_name(f"{'fork' if self.fork else 'own'}/{self.change}")


DEFAULT_BRANCH = TrustScope(None)
