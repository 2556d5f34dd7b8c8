"""`status`, `cancel` and `help`: the commands that run no code."""

from collections.abc import Sequence

from flakebot.render import escape
from flakebot.render.text import clip, plural
from flakebot.server.commands.grammar import MOST_TESTS, OPTIONS, USAGE
from flakebot.server.commands.reply import so_far
from flakebot.server.commands.target import Target, implied
from flakebot.server.context import Bot
from flakebot.server.issues.text import day
from flakebot.server.queue.ticket import QUICK
from flakebot.stats.intervals import percent
from flakebot.store.jobs import JobRecord, JobState

INTAKE = "comment"
"""The kind of the job that reads a comment."""
_MOST_JOBS = 10


def help_text(prefix: str) -> list[str]:
    tests = {0: "", 1: " [TEST]"}
    commands = [
        (escape.code(f"{prefix} {verb}{tests.get(usage.most_tests, ' [TEST]...')}"), usage.does)
        for verb, usage in USAGE.items()
    ]
    options = [
        (
            escape.code(f"--{name} {option.value}".strip()),
            option.does + (f", at most {option.bounds[-1]:,}" if option.bounds else ""),
            ", ".join(verb for verb, usage in USAGE.items() if name in usage.options),
        )
        for name, option in OPTIONS.items()
    ]
    return [
        escape.table(("Command", "Does"), commands),
        "With no test, a command takes the issue's test, or the pull request's failed tests, "
        "or else the tests that it changes. Commands need write access.",
        escape.folded("Options", escape.table(("Option", "Meaning", "For"), options)),
    ]


def cancel(bot: Bot, repo: str, number: int, comment: int, author: str) -> str:
    """Commands from later comments are spared: a poll may bring them all at once."""
    jobs = [
        job
        for job in bot.store.jobs.unfinished(repo, number)
        if job.queue != QUICK and job.arguments.get("comment", 0) <= comment
    ]
    bot.queue.cancel(jobs, f"{author} asked to stop")
    if not jobs:
        return "**Nothing to cancel.** No experiment is queued or running here."
    return f"**Cancelled** {plural(len(jobs), 'job')}: {'; '.join(escape.text(job.title) for job in jobs)}."


def status(bot: Bot, repo: str, target: Target, named: Sequence[str]) -> list[str]:
    waiting = [job for job in bot.store.jobs.unfinished() if job.queue != QUICK]
    here = [job for job in bot.store.jobs.recent(repo, target.number, limit=200) if job.kind != INTAKE]
    busy = sum(job in waiting or job.state is JobState.RUNNING for job in here)
    jobs = [(escape.text(job.title), _state(job, waiting), day(job.created_at)) for job in here[:_MOST_JOBS]]
    tests = named or list(dict.fromkeys(each.test for each in implied(bot, repo, target)))
    history = [_history(bot, repo, test) for test in tests[:MOST_TESTS]]
    return [
        f"**{plural(busy, 'job')} queued or running here**, of {len(waiting):,} in all."
        if busy
        else "**Nothing is queued or running here.**",
        escape.table(("Job", "State", "Asked for"), jobs) if jobs else "",
        escape.table(("Test", "CI, on the default branch", "Latest experiment", "Issue"), history)
        if history
        else "",
    ]


def ahead_of(job: JobRecord, others: Sequence[JobRecord]) -> int:
    return sum(
        other.state is JobState.RUNNING or (other.place, other.created_at) < (job.place, job.created_at)
        for other in others
        if other.queue == job.queue and other.id != job.id
    )


def _state(job: JobRecord, waiting: Sequence[JobRecord]) -> str:
    if job.state is JobState.RUNNING:
        return f"running: {so_far(job.progress)}" if job.progress else "running: setting up"
    if job.state is JobState.QUEUED and not job.note:
        return f"queued, behind {plural(ahead_of(job, waiting), 'job')}"
    return f"{job.state}: {escape.prose(clip(job.note, 200))}" if job.note else job.state


def _history(bot: Bot, repo: str, test: str) -> tuple[str, ...]:
    rate, latest = bot.store.runs.rate(repo, test), ""
    for stored in bot.store.results.of_test(repo, test, limit=1):
        found = f"`{stored.result.verdict}`" if stored.result.verdict else stored.kind
        latest = f"{found}, {stored.result.head} on {stored.head[:10]}"
    issues = (f"#{c.number} ({c.state})" for c in bot.store.cases.all(repo) if c.number and test in c.tests)
    in_ci = f"{rate} ({percent(rate.rate)})" if rate.runs else "not seen"
    return escape.code(clip(test, 200)), in_ci, latest or "none", ", ".join(issues)
