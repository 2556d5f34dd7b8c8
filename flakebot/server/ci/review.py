"""Seeing that every red run of a commit gets its experiments, in whatever order the news came."""

import uuid

from flakebot.ci.attribution import FAILED
from flakebot.ci.commit_status import FORK, NO_PULL, UNTIL_OPEN
from flakebot.ci.runs import BRANCH_EVENTS, CiRun
from flakebot.forges.values import Pull
from flakebot.server.ci.storing import ingest
from flakebot.server.ci.triage import TriageRun, request_triage
from flakebot.server.context import Bot


def catch_up(bot: Bot, repo: str, sha: str) -> None:
    """Store the red runs of which no news has come yet, or that are from before the bot watched."""
    reader, stored = bot.repo(repo), {run.forge_id for run in bot.store.runs.on_commit(repo, sha)}
    for live in map(reader.run, sorted(set(reader.run_ids_on(sha)) - stored)):
        if live.conclusion in FAILED and (run := ingest(bot, repo, live)):
            request_triage(bot, run)


def review(bot: Bot, repo: str, sha: str) -> None:
    """Give the commit's runs to its open pull request, if it has one. Safe to repeat."""
    runs = [run for run in bot.store.runs.on_commit(repo, sha) if not run.on_default]
    if all(run.pull and not any(job.failed for job in run.jobs) for run in runs):
        return
    pulls = [pull for pull in bot.repo(repo).open_pulls() if pull.head_sha == sha]
    if not pulls:
        return
    # A status belongs to the commit, so the pull request that matters most decides what base is.
    default = bot.default_branch(repo)
    first = min(pulls, key=lambda pull: (pull.from_fork, pull.base_branch != default, pull.number))
    with bot.store.db.lock(repo, "review"):
        for run in bot.store.runs.on_commit(repo, sha):
            if run.event in BRANCH_EVENTS and not run.on_default:
                _adopt(bot, run, first)
            elif run.pull and run.pull not in [pull.number for pull in pulls]:
                bot.store.runs.move(run, first.number, run.base, from_fork=run.from_fork or first.from_fork)
        for run in bot.store.runs.on_commit(repo, sha):
            if run.pull:
                _resume(bot, run)


def _adopt(bot: Bot, run: CiRun, pull: Pull) -> None:
    """A push's run knows no pull request. An excuse holds only against the base that it was found on."""
    base = bot.repo(run.repo).merge_base(pull) if any(job.failed for job in run.jobs) else run.base
    if base != run.base:
        failures = (each for job in run.jobs for each in job.failures)
        excused = [each.id for each in failures if each.result and not each.result.blocks]
        bot.store.runs.forget(excused, NO_PULL)
    if (run.pull, run.base) != (pull.number, base):
        bot.store.runs.move(run, pull.number, base, from_fork=pull.from_fork)


def _resume(bot: Bot, run: CiRun) -> None:
    failures = [each for job in run.jobs for each in job.failures if not each.result]
    if held := [each.id for each in failures if each.untried in UNTIL_OPEN]:
        bot.store.runs.set_untried(held, FORK if run.from_fork else "")
    if held or any(not each.untried for each in failures):
        request_triage(bot, run)
        # The run's own job may have ended long ago, and is never started twice.
        if not _in_hand(bot, run):
            request_triage(bot, run, again=uuid.uuid4().hex)


def _in_hand(bot: Bot, run: CiRun) -> bool:
    return any(
        (job.arguments["run_id"], job.arguments["attempt"]) == (run.forge_id, run.attempt)
        for job in bot.store.jobs.unfinished(run.repo)
        if job.kind == TriageRun.kind and not job.cancel
    )
