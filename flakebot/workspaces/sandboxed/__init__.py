"""From a repository and a commit to a checkout that is set up and sandboxed.

    workspaces = Workspaces(data / "workspaces", Sandbox(hidden=[data]), setup_env={...}, fork_safe=[...])
    mirror = workspaces.mirror("owner/name", clone_url, token=lambda: "...")
    mirror.fetch(head, base)
    with (
        workspaces.checkout(mirror, base, environment, DEFAULT_BRANCH) as old,
        workspaces.checkout(mirror, head, environment, Scope("pull/12", fork=True)) as new,
    ):
        ...

Open base first: head can then reuse what base built, and never the other way round.
"""

from flakebot.workspaces.sandboxed.errors import FetchFailed, GitFailed, SetupFailed, UnknownCommit
from flakebot.workspaces.sandboxed.manager import Workspaces
from flakebot.workspaces.sandboxed.mirror import Commit, Mirror
from flakebot.workspaces.sandboxed.scope import DEFAULT_BRANCH, TrustScope

__all__ = [
    "DEFAULT_BRANCH",
    "Commit",
    "FetchFailed",
    "GitFailed",
    "Mirror",
    "SetupFailed",
    "TrustScope",
    "UnknownCommit",
    "Workspaces",
]
