"""Keeping one job's section in the comment that all of a pull request's jobs share.

A forge has no lock, and an edit replaces whatever was there. So a job writes, waits, and looks again,
until its section has stayed. Of two comments, the older takes in the other's sections.
"""

import random
import time
from collections.abc import Sequence

from flakebot.ci import sections
from flakebot.ci.runs import CiJob
from flakebot.ci.sections import Section
from flakebot.forges.errors import NotFound, RetryLater
from flakebot.model.step import StepReport
from flakebot.render import escape
from flakebot.render.markdown import results_markdown
from flakebot.render.text import clip, plural
from flakebot.server import markers
from flakebot.server.ci.comment import KEY, Known, known_as
from flakebot.server.context import Bot
from flakebot.step.origin import Origin

SETTLE = 2.0
"""Seconds. Longer than another job takes from reading the comment to writing it."""
_ROUNDS = 12
_RESULTS_LIMIT = 20_000
_MOST_LISTED = 10


def section_text(report: StepReport, origin: Origin, job: CiJob, known: Known) -> str:
    outcome = "blocked" if report.blocks else "let through"
    heading = f"### {escape.code(clip(origin.name, 200))}: {outcome}"
    gaps = [
        f"{escape.prose(clip(gap.missing, 400))}\n**Next:** {escape.prose(clip(gap.remedy, 400))}"
        for gap in report.gaps[:5]
    ]
    if untried := [each.failure.signature.test for each in report.failures if not each.result]:
        names = ", ".join(escape.code(clip(test, 200)) for test in untried[:_MOST_LISTED])
        more = ", …" * (len(untried) > _MOST_LISTED)
        gaps.append(f"**{plural(len(untried), 'failure')} went untried:** {names}{more}")
    remarks = known_as([(job, each) for each in job.failures], known)
    verdicts = [results_markdown(report.results, remarks=remarks, limit=_RESULTS_LIMIT)] * bool(
        report.results
    )
    # "This change is not at fault" must not be the first line while something else still blocks it.
    parts = [*verdicts, *gaps] if any(each.blocks for each in report.results) else [*gaps, *verdicts]
    footer = f"<sub>For commit {origin.sha}, in [this run]({origin.url})</sub>"
    return markers.defuse("\n\n".join([heading, *parts, footer]))


def keep_section(bot: Bot, origin: Origin, section: Section | None) -> str:
    """With no section, the job's earlier ones are removed. Returns what to tell the user."""
    repo, number = bot.settings.repos[0], origin.pull or 0
    reader, publisher = bot.repo(repo), bot.publisher(repo)
    wrote, pause = False, SETTLE
    for _ in range(_ROUNDS):
        if reader.pull(number).head_sha != origin.sha:
            return "The pull request has a newer commit, so its comment is left to that one's run."
        began = time.monotonic()
        found = publisher.own_comments(number, KEY)
        now = [sections.split(markers.unmarked(each.body, KEY)) for each in found]
        rest, wanted = _merged(now, origin, section)
        try:
            changed = bool(found or wanted) and publisher.share_comment(number, KEY, found, rest, wanted)
        except NotFound:  # Another job has removed a comment that was one too many.
            if not found:
                raise
            changed = True
        except RetryLater as error:  # The write may have happened all the same, as the next look will show.
            if error.after > 30:
                raise
            changed = True
        if not changed and (wrote or not section):
            return f"Commented: {found[0].url}" if section and found else ""
        wrote, pause = True, max(pause, 3 * (time.monotonic() - began))
        # Jobs that wait alike would collide again.
        time.sleep(min(pause, 5 * SETTLE) * random.uniform(1, 1.5))
    raise RetryLater("the comment could not be brought to rest")


def _merged(
    comments: Sequence[tuple[str, list[Section]]], origin: Origin, section: Section | None
) -> tuple[str, list[Section]]:
    """Text outside the sections is a server's, and stays while it is about this commit."""
    had = [each for _, listed in comments for each in listed]
    kept = [each for each in had if not sections.outdated(each, origin.key, origin.run)]
    if section is None and kept == had and len(comments) == 1:
        return comments[0]
    if section:
        kept = [*(each for each in kept if each.sha == origin.sha), section]
    rest = next((text for text, _ in comments if origin.sha in text and sections.ALL_CLEAR not in text), "")
    if not rest and not kept and comments:
        rest = f"{sections.ALL_CLEAR}\n\n<sub>For commit {origin.sha}</sub>"
    return rest, sections.newest(kept)
