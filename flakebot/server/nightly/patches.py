"""Which issues a night tries to patch."""

from flakebot.ci.cases import CaseState, IssueCase
from flakebot.model.result import Verdict
from flakebot.server.context import Bot
from flakebot.server.issues.patches import why_not

TRIES = 3
"""For each pull request that the night may open."""


def note_of(case: IssueCase) -> str:
    """Holds the day on which a night last tried it."""
    return f"patch-tried:{case.key}"


def to_patch(bot: Bot, repo: str, most: int) -> list[int]:
    """Flakes with a known cause, the longest untried first, so that all get a turn."""
    cases = [
        case
        for case in (bot.store.cases.all(repo, CaseState.OPEN) if most else ())
        if case.verdict is Verdict.FLAKE and case.causes and case.signatures and case.environments
    ]
    cases.sort(key=lambda case: (str(bot.store.notes.get(repo, note_of(case)) or ""), case.first_seen))
    untouched = (case.number for case in cases if case.number and not why_not(bot, repo, case.number, case))
    return [number for number, _ in zip(untouched, range(TRIES * most), strict=False)]
