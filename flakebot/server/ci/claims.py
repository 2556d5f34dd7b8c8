"""Taking a job's own results, where it used `flakebot run`."""

import re
from collections.abc import Sequence
from dataclasses import replace

from flakebot.ci.claims import STATUS
from flakebot.ci.runs import CiFailure, CiJob, CiRun
from flakebot.forges.values import Artifact, Run
from flakebot.server.context import Bot
from flakebot.store.results import CLAIM, FORK_CLAIM, StoredResult


def excused_something(bot: Bot, repo: str, run: Run, artifacts: Sequence[Artifact]) -> bool:
    """Whether the logs of the run's green jobs are worth a download."""
    return any(re.match(r"flakebot-(run|report)", each.name) for each in artifacts) or any(
        each.context.startswith(STATUS) and each.url == run.url for each in bot.repo(repo).statuses(run.sha)
    )


def store_claims(bot: Bot, run: CiRun) -> CiRun:
    """The run, with an id for each result that its jobs brought along."""
    source = f"{FORK_CLAIM if run.from_fork else CLAIM}{run.repo}:{run.forge_id}:{run.attempt}"

    def stored(failure: CiFailure, job: CiJob, ask: str) -> CiFailure:
        if failure.result is None:
            return failure
        where = (job.environment or job.name, run.head or run.sha, run.base, run.pull)
        result = StoredResult(run.repo, source, ask, "triage", *where, failure.result, run.ended_at)
        return replace(failure, result_id=bot.store.results.add(result).id)

    jobs = (
        replace(job, failures=tuple(stored(each, job, f"{j}:{f}") for f, each in enumerate(job.failures)))
        for j, job in enumerate(run.jobs)
    )
    return replace(run, jobs=tuple(jobs))


def is_claimed(bot: Bot, failure: CiFailure) -> bool:
    stored = bot.store.results.get(failure.result_id) if failure.result_id else None
    return stored is not None and stored.job_id.startswith((CLAIM, FORK_CLAIM))
