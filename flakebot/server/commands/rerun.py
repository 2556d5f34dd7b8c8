"""`run`: rerun the failed CI jobs or, where the forge cannot, their failed tests."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import ClassVar

from flakebot.ci.attribution import FAILED
from flakebot.forges.values import Run
from flakebot.model.errors import UserError
from flakebot.model.profile import Profile
from flakebot.model.result import Result
from flakebot.model.trial import Isolation, Order
from flakebot.render import escape
from flakebot.render.text import clip, excerpt, plural
from flakebot.server.ci.storing import ingest
from flakebot.server.ci.triage import request_triage
from flakebot.server.commands.experiment import Experiment
from flakebot.server.commands.grammar import MOST_SECONDS, MOST_TESTS
from flakebot.server.commands.target import Target, failed_in_ci
from flakebot.server.context import Bot
from flakebot.server.jobs.task import Running
from flakebot.settings.project import ProjectSettings

# GitHub reruns nothing older.
RERUNNABLE = timedelta(days=30)
_MOST_LISTED = 100


def rerun_jobs(bot: Bot, repo: str, target: Target, key: str) -> str:
    """Returns the reply. Raises `Unsupported` or `Refused` where the forge will not do it."""
    runs, note = _latest_runs(bot, repo, target.head), f"rerun-asked:{target.number}"
    earlier = bot.store.notes.get(repo, note) or {}
    # After a 502 the rerun may have begun, or even ended, so each attempt is noted before it is asked for.
    attempts = earlier.get(key) or {str(run.id): run.attempt for run in runs if run.conclusion in FAILED}
    if not attempts:
        why = "is still running" if any(run.conclusion is None for run in runs) else "has no failed job"
        raise UserError(f"CI {why} on `{target.head[:10]}`")
    bot.store.notes.set(repo, note, {key: attempts})
    failed = [run for run in runs if str(run.id) in attempts]
    due = [run for run in failed if run.conclusion and run.attempt == attempts[str(run.id)]]
    for run in due:
        if stored := ingest(bot, repo, run):
            request_triage(bot, stored)
    for run in due:
        bot.publisher(repo).rerun_failed(run.id)
    links = ", ".join(f"[{escape.code(run.workflow)}]({run.url})" for run in failed)
    return f"**Rerunning the failed jobs** of {links}. Their reports are saved."


def _latest_runs(bot: Bot, repo: str, sha: str) -> list[Run]:
    """The store lacks a run that has only just ended, and the forge's list may not reach an old one."""
    reader = bot.repo(repo)
    listed = islice(reader.runs(datetime.now(UTC) - RERUNNABLE), _MOST_LISTED)
    ids = {run.id for run in listed if run.sha == sha}
    ids |= {run.forge_id for run in bot.store.runs.on_commit(repo, sha)}
    return list({(run.workflow, run.event): run for run in map(reader.run, sorted(ids))}.values())


class RerunTests(Experiment):
    kind: ClassVar[str] = "command-run"
    why: str
    """What the forge said."""

    def profile(self, project: ProjectSettings, tests: int = 1) -> Profile:
        """Once, in a fresh process, after the tests that precede it: as near to CI as one trial gets."""
        as_ci = replace(project.profile("default"), order=Order.SUITE, isolation=Isolation.PROCESS)
        return replace(as_ci, runs=1, budget=MOST_SECONDS / tests)

    def answer(self, job: Running, project: ProjectSettings) -> Sequence[str]:
        failed = failed_in_ci(job.bot, self.repo, self.target.head)
        if not failed:
            raise UserError(f"{self.why}, and no failed test is known that flakebot could rerun itself")
        results = self.ask(job, project, "soak", failed[:MOST_TESTS])
        rows = [
            (escape.code(clip(each.result.test, 300)), escape.code(each.environment), _outcome(each.result))
            for each in results
        ]
        error = next((each.result.reason for each in results if not each.result.head.runs), "")
        left, prefix = len(failed) - len(results), job.bot.settings.command_prefix
        return [
            f"**flakebot reran the failed tests itself**, because {escape.prose(clip(self.why, 300))}. "
            "CI's own result stays as it was.",
            escape.table(("Test", "Environment", "This time"), rows),
            escape.block(excerpt(error)) if error else "",
            f"{plural(left, 'more test')} went untried: the limit is {MOST_TESTS}." if left else "",
            f"One pass does not clear a change. {escape.code(f'{prefix} triage')} says whose fault it was.",
        ]


def _outcome(result: Result) -> str:
    if not result.head.runs:
        return "could not be run"
    return f"{'**failed**' if result.head.failures else 'passed'} ({result.head})"
