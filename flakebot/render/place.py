"""Where a result is read. The engine does not know, so its words are fitted to the place here."""

import re
from dataclasses import dataclass, replace

from flakebot.model.result import Proof, Result
from flakebot.render.text import spans

_COMMAND = re.compile(
    r"(?:\b(?P<run>[Rr]un) )?`flakebot (?P<verb>triage|soak|verify|fix|bisect|diverge)`(?: on it\b)?"
)
_SIDE = re.compile(
    r"(?<![\w./-])(?<!\bno )(?<!\ba )(?<!\bthe )"  # With an article it is a common noun: "a head start".
    r"(?P<on>[Oo]n )?(?P<side>[Hh]ead|[Bb]ase)(?![\w/-]|\.\w| branch| commit)"
)


@dataclass(frozen=True, slots=True)
class Place:
    on_default_branch: bool = False
    """Whether the result is about one commit, and not about a change."""
    in_ci: bool = False
    """Whether the reader comes from a CI job, which has a log and can be rerun."""
    prefix: str = ""
    """What a command begins with, where a bot reads the comments."""
    head: str = ""
    base: str | None = None
    """The two commits, where the reader may not have them in sight."""

    def commands(self, prose: str) -> str:
        """With each command as it is given here."""

        def comment(found: re.Match[str]) -> str:
            verb = {"Run": "Comment ", "run": "comment ", None: ""}[found["run"]]
            return f"{verb}`{self.prefix} {found['verb']}`"

        return _COMMAND.sub(comment, prose) if self.prefix else prose


@dataclass(frozen=True, slots=True)
class Side:
    """What head or base is called."""

    label: str
    """In a table."""
    name: str
    where: str
    """Completes "It failed"."""


def sides(result: Result, place: Place) -> tuple[Side, Side]:
    """Head, then base."""
    if isinstance(result.verdict, Proof):
        without = Side("Without it", "the unfixed code", "without the fix")
        return Side("With the fix", "the fix", "with the fix"), without
    commit = f"commit `{place.head[:10]}`" if place.head else "this commit"
    alone = Side(commit.capitalize(), commit, f"on {commit}")
    if place.on_default_branch:
        label = f"Last green commit, `{place.base[:10]}`" if place.base else "Last green commit"
        return alone, Side(label, "the last green commit", "on the last green commit")
    changed = Side("With this change", "this change", "with this change")
    return changed if result.base else alone, Side("Without it", "the earlier code", "without this change")


def fitted(result: Result, place: Place) -> Result:
    """With the engine's prose in the words of the table that it stands under, and the place's commands."""
    head, base = sides(result, place)

    def named(found: re.Match[str]) -> str:
        side = head if found["side"].lower() == "head" else base
        words = side.where if found["on"] else side.name
        return words[0].upper() + words[1:] if found[0][0].isupper() else words

    def fit(prose: str) -> str:
        # With no counts there is no table, and the prose may quote an error. Later lines are a log.
        first, newline, log = prose.partition("\n")
        if result.head.runs and not result.bisection:
            first = "".join(f"`{text}`" if code else _SIDE.sub(named, text) for text, code in spans(first))
        return place.commands(first) + newline + log

    return replace(
        result,
        reason=fit(result.reason),
        notes=tuple(map(fit, result.notes)),
        ruled_out=tuple(map(fit, result.ruled_out)),
        gaps=tuple(replace(gap, missing=fit(gap.missing), remedy=fit(gap.remedy)) for gap in result.gaps),
        findings=tuple(
            replace(finding, details=tuple(map(place.commands, finding.details)))
            for finding in result.findings
        ),
    )
