"""What a commit has and its copy is missing. Each counts only against a test that looks for it."""

import re
from collections.abc import Iterable

from flakebot.model.gap import Gap, Requirement

# Where a runner cannot tell what a test read, these would block every change.
NOT_FOR_TESTS = re.compile(r"(^|/)(docs?|documentation|website|themes?|\.github|\.gitea)(/|$)", re.IGNORECASE)


def missing_files(
    paths: Iterable[str], what: str, remedy: str, requirement: Requirement = Requirement.SAME_FAILURE
) -> tuple[Gap, ...]:
    """`what` is a sentence with `{}` for the paths."""
    wanted = tuple(sorted(path for path in paths if not NOT_FOR_TESTS.search(path)))
    return (Gap(requirement, what.format(listed(wanted)), remedy, wanted),) if wanted else ()


def listed(names: Iterable[str], most: int = 3) -> str:
    names = list(names)
    shown = ", ".join(f"`{name}`" for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
