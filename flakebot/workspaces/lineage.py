"""The row of commits that leads to one, as git's log gives it."""

from collections.abc import Callable

from flakebot.model.bisection import LoggedCommit

MOST_COMMITS = 5000
_LOG = ("log", "--first-parent", "--no-show-signature", "--encoding=UTF-8", "-z", "--format=%H%n%P%n%an%n%s")


def lineage(git: Callable[..., str | None], head: str, good: str | None) -> list[LoggedCommit]:
    """`head` and its first parents, oldest first, back to the first that `good` contains. Takes full ids."""

    def log(*selection: str) -> list[LoggedCommit]:
        # An author's name need not be UTF-8.
        text = (git(*_LOG, *selection, "--") or "").encode(errors="replace").decode()
        rows = (entry.split("\n", 3) for entry in text.split("\0") if entry)
        return [
            LoggedCommit(sha, tuple(parents.split()), author, subject)
            for sha, parents, author, subject in rows
        ]

    if good is None:
        return log(f"-{MOST_COMMITS}", head)[::-1]
    newer = log(head, f"^{good}")[::-1]
    start = newer[0].parents[:1] if newer else (head,)
    return [*(log("-1", *start) if start else ()), *newer]
