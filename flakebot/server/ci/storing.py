"""From a run on the forge to a run in the store."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from flakebot.ci.attribution import FAILED
from flakebot.ci.commit_status import FORK, NO_PULL
from flakebot.ci.runs import BRANCH_EVENTS, CiJob, CiRun
from flakebot.forges.values import Job, Run, Tested
from flakebot.server.ci.claims import store_claims
from flakebot.server.ci.evidence import read_jobs
from flakebot.server.context import Bot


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
    of_branch = live.event in BRANCH_EVENTS and not live.from_fork
    on_default, pull = of_branch and live.branch == bot.default_branch(repo), live.pull
    red = live.conclusion in FAILED or any(job.conclusion in FAILED for job in jobs)
    tested = reader.tested(live) if red and (on_default or pull) else Tested(live.sha, None)

    read = read_jobs(bot, repo, live, jobs, project, tested, latest)
    if live.conclusion in FAILED and all(job.conclusion == "success" for job in listed):
        read.append(CiJob(live.workflow, None, "failure", url=live.url))
    untried = FORK if live.from_fork else held if on_default or pull else NO_PULL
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
    bot.store.runs.add(store_claims(bot, run))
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
    """A rerun of the failed jobs lists the others again, with their old results.

    Gitea counts attempts for each job, so one that was skipped before is behind the run's count.
    """
    times = sum(job.name in (each.name for each in run.jobs) for run in earlier)
    if not times:
        return True
    last = earlier[-1]
    return job.attempt > min(times, last.attempt) and not (job.ended_at and job.ended_at < last.ended_at)


def _marked(job: CiJob, untried: str, on_default: bool) -> CiJob:
    """A test that passed on a retry blocks nothing, so only the default branch's are worth experiments."""
    failures = (
        each
        if each.result or each.untried
        else replace(each, untried="its retry passed" if each.retried and not on_default else untried)
        for each in job.failures
    )
    return replace(job, failures=tuple(failures))
