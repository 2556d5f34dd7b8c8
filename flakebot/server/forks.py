"""When a fork's code may run: on a maintainer's command, at a commit that they can have read."""

from flakebot.forges.values import Pull
from flakebot.model.errors import UserError

SHORTEST_NAME = 7


def approved_commit(pull: Pull, named: str | None, seen: str | None) -> str:
    """The commit that a maintainer's command may run.

    `named` is the commit in the command, if any. `seen` is `store.heads.before(repo, pull, comment's time)`.
    Only the current head is ever run, so a push that races the command cannot borrow its approval.
    """
    head = pull.head_sha
    if named is not None:
        if len(named) < SHORTEST_NAME or not head.startswith(named.lower()):
            raise UserError(f"`{named}` is not this pull request's head, which is now `{head}`")
        # A fork's author can make a commit whose id begins like another's.
        if pull.from_fork and seen != head and len(named) < len(head):
            raise UserError(
                f"this head is newer than your comment may be; read it, then name all of `{head}`"
            )
    elif pull.from_fork and seen != head:
        raise UserError(
            f"this fork's head is `{head}`, which flakebot had not seen when you commented; "
            f"read it, then repeat the command with `--commit {head}`"
        )
    return head
