"""The core's sections of the one digest issue."""

from collections.abc import Sequence

from flakebot.ci.cases import CaseState, IssueCase
from flakebot.ci.runs import CiRun
from flakebot.model.result import Verdict
from flakebot.render import escape
from flakebot.render.text import clip, excerpt
from flakebot.server.context import Bot
from flakebot.server.issues.text import day

MOST_ROWS = 30


def show_waiting(bot: Bot, repo: str) -> None:
    """The failures that the daily cap kept from an issue of their own."""
    waiting = bot.store.cases.all(repo, CaseState.WAITING)
    text = waiting_text(waiting)
    if text != (bot.store.notes.get(repo, "digest-waiting") or ""):
        bot.publisher(repo).digest("waiting", text, waiting=waiting)
        bot.store.notes.set(repo, "digest-waiting", text)


def restore_waiting(bot: Bot, repo: str, cases: Sequence[IssueCase]) -> None:
    """Into a new database, from the digest's markers."""
    bot.store.notes.set(repo, "digest-waiting", waiting_text(cases))
    for case in cases:
        if not bot.store.cases.get(repo, case.key):
            bot.store.cases.save(repo, case)


def waiting_text(cases: Sequence[IssueCase]) -> str:
    if not cases:
        return ""
    ranked = sorted(cases, key=lambda c: (not c.verdict.blocks, -len(c.pulls), -len(c.runs), c.first_seen))
    rows = [
        (
            escape.code(clip(case.tests[0] if case.tests else case.key, 200)),
            f"`{case.verdict}`",
            ", ".join(f"`{cause}`" for cause in case.causes),
            str(len(case.pulls)),
            f"[{day(case.last_seen)}]({case.runs[-1]})" if case.runs else day(case.last_seen),
        )
        for case in ranked[:MOST_ROWS]
    ]
    table = escape.table(("Test", "Verdict", "Cause", "Pull requests blocked", "Last seen"), rows, "lllrl")
    more = f"\n\n…and {len(ranked) - len(rows):,} more." if len(ranked) > len(rows) else ""
    return (
        "### Past the daily cap\n\n"
        f"Each of these gets an issue when it fails again on a day with room for one.\n\n{table}{more}"
    )


def show_errors(bot: Bot, run: CiRun) -> None:
    """On the default branch there is no comment to hold a failed set-up's log, and a status is too short."""
    results = [each.result for job in run.jobs for each in job.failures if each.result]
    errors = [result for result in results if result.verdict is Verdict.ERROR]
    text = ""
    if errors:
        text = (
            f"### Could not be checked (`error`)\n\n{escape.code(clip(errors[0].test, 200))} failed in "
            f"[this run]({run.url}), and flakebot could not run it:\n\n"
            f"{escape.block(excerpt(errors[0].reason))}"
        )
    if errors or (results and bot.store.notes.get(run.repo, "digest")):
        bot.publisher(run.repo).digest("errors", text)
