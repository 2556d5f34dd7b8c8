"""Storing a run that has ended, at once: a rerun replaces its logs and artifacts."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import ClassVar

from flakebot.bot.ci.attribution import FAILED
from flakebot.bot.ci.evidence import read_jobs
from flakebot.bot.ci.report import report, report_unread
from flakebot.bot.ci.standing import FORK
from flakebot.bot.ci.triage import request_triage
from flakebot.bot.context import Bot
from flakebot.bot.issues.mass import close_if_green
from flakebot.bot.jobs.task import Running, Task, Ticket
from flakebot.forges.errors import RetryLater
from flakebot.forges.values import Job, Run, Tested
from flakebot.store.runs import CiJob, CiRun


class IngestRun(Task):
    kind: ClassVar[str] = "run"
    run_id: int
    ended: int
    """Tells a rerun from a repeated delivery."""

    def ticket(self) -> Ticket:
        return Ticket(f"{self.run_id}:{self.ended}", f"Read CI run {self.run_id}", priority=5)

    def run(self, job: Running) -> None:
        bot = job.bot
        live = bot.repo(self.repo).run(self.run_id)
        if live.conclusion is None:
            raise RetryLater(f"run {self.run_id} is running again")
        if not (run := ingest(bot, self.repo, live)):
            return
        for other in bot.store.runs.on_commit(self.repo, run.sha):
            if other.forge_id == run.forge_id:
                request_triage(bot, other)
            if _now_passed(other, run):
                request_triage(bot, other, again=f"passed:{run.forge_id}:{run.attempt}")
        close_if_green(bot, run)
        report(bot, self.repo, run.sha)

    def abandon(self, job: Running, why: str) -> None:
        live = job.bot.repo(self.repo).run(self.run_id)
        if live.conclusion in FAILED:
            report_unread(job.bot, self.repo, live, why)


def ingest(bot: Bot, repo: str, live: Run, *, held: str = "", latest: bool = True) -> CiRun | None:
    """Store a run that has ended, unless it is there. None for a run that is none of the bot's business.

    `held` is a reason for its failures to get no experiments. An attempt that is not the `latest` is read
    from its logs alone, since the artifacts are a later one's.
    """
    if stored := bot.store.runs.get(repo, live.id, live.attempt):
        return stored
    reader, project = bot.repo(repo), bot.project_or_default(repo)
    own_workflows = {each.workflow for each in project.environments.values() if each.executor == "ci"}
    if live.conclusion in (None, "skipped") or live.workflow in own_workflows:
        return None

    # A rerun may have been quicker than the bot, and must not hide what failed before it.
    for attempt in _earlier_attempts(bot, repo, live) if latest else ():
        ingest(bot, repo, attempt, held=held, latest=False)
    earlier = [run for run in bot.store.runs.on_commit(repo, live.sha) if run.forge_id == live.id]
    listed = [job for job in reader.jobs(live) if job.conclusion != "skipped"]
    jobs = [job for job in listed if _is_new(job, earlier)]
    on_default = live.branch == bot.default_branch(repo) and not live.from_fork
    pull = live.pull or (None if on_default or live.from_fork else _pull_of_push(bot, repo, live))
    red = live.conclusion in FAILED or any(job.conclusion in FAILED for job in jobs)
    tested = _tested(bot, repo, live, pull) if red else Tested(live.sha, None)

    read = read_jobs(bot, repo, live, jobs, project, tested.head, latest)
    if live.conclusion in FAILED and all(job.conclusion == "success" for job in listed):
        read.append(CiJob(live.workflow, None, "failure", url=live.url))
    untried = FORK if live.from_fork else held if on_default or pull else "it has no pull request"
    run = CiRun(
        repo=repo,
        forge_id=live.id,
        attempt=live.attempt,
        workflow=live.workflow,
        sha=live.sha,
        conclusion=live.conclusion,
        ended_at=live.ended_at or datetime.now(UTC),
        url=live.url,
        event=live.event,
        on_default=on_default,
        pull=pull,
        from_fork=live.from_fork,
        head=tested.head,
        base=tested.base,
        merge=tested.merge_with_base,
        jobs=tuple(_marked(job, untried, on_default) for job in read),
    )
    bot.store.runs.add(run)
    return bot.store.runs.get(repo, live.id, live.attempt)


def _earlier_attempts(bot: Bot, repo: str, run: Run) -> Iterator[Run]:
    """A red attempt behind a green one is the best sign of a flake. GitHub keeps it; Gitea does not."""
    for attempt in range(1, run.attempt):
        if bot.store.runs.get(repo, run.id, attempt):
            continue
        jobs = bot.repo(repo).jobs(replace(run, attempt=attempt))
        if max((job.attempt for job in jobs), default=0) == attempt:
            ended_at = max((job.ended_at for job in jobs if job.ended_at), default=run.ended_at)
            failed = any(job.conclusion in FAILED for job in jobs)
            yield replace(
                run, attempt=attempt, ended_at=ended_at, conclusion="failure" if failed else "success"
            )


def _is_new(job: Job, earlier: list[CiRun]) -> bool:
    """A rerun of the failed jobs lists the others again, with their old results."""
    if not earlier:
        return True
    last = earlier[-1]
    return job.attempt > last.attempt and not (job.ended_at and job.ended_at < last.ended_at)


def _pull_of_push(bot: Bot, repo: str, live: Run) -> int | None:
    """Many repositories run CI on pushes alone."""
    pulls = bot.repo(repo).open_pulls() if live.event == "push" else []
    return next((pull.number for pull in pulls if pull.head_sha == live.sha and not pull.from_fork), None)


def _tested(bot: Bot, repo: str, live: Run, pull: int | None) -> Tested:
    reader = bot.repo(repo)
    if pull and not live.pull:
        return Tested(live.sha, reader.merge_base(reader.pull(pull)))
    return reader.tested(live)


def _marked(job: CiJob, untried: str, on_default: bool) -> CiJob:
    """A test that passed on a retry blocks nothing, so only the default branch's are worth experiments."""
    failures = (
        replace(each, untried="its retry passed" if each.retried and not on_default else untried)
        for each in job.failures
    )
    return replace(job, failures=tuple(failures))


def _now_passed(failed: CiRun, later: CiRun) -> bool:
    same = failed.workflow == later.workflow and failed.same_tree(later)
    return same and any(job.failed and job.failures and job.name in later.green for job in failed.jobs)
