"""Bringing a commit's status, check run and comment into line with what the store knows of it."""

import logging
import posixpath
from collections.abc import Sequence
from dataclasses import replace

from flakebot.ci.commit_status import CommitStatus, commit_status, counted, let_through
from flakebot.ci.runs import CiRun
from flakebot.forges.errors import Refused, Unsupported
from flakebot.forges.values import Annotation, Check, Run, Status
from flakebot.model.result import Verdict
from flakebot.render import escape
from flakebot.render.text import clip
from flakebot.server.ci.comment import KEY, triage_comment
from flakebot.server.context import Bot
from flakebot.server.issues.tracker import IssueTracker
from flakebot.settings.project import Environment

log = logging.getLogger(__name__)

CONTEXT = "flakebot/triage"
QUEUE_KEY = "queue"
IN_THE_QUEUE = (
    "### In the merge queue\n\nThis is about the pull request together with any that were ahead of it."
)
MAX_ANNOTATIONS = 50


def report(bot: Bot, repo: str, sha: str) -> None:
    """Safe to call at any time and in any order, since it says only what is so now."""
    with bot.store.db.lock(repo, "report"):
        runs = counted(bot.store.runs.on_commit(repo, sha))
        pulls = list(dict.fromkeys(run.pull for run in runs if run.pull and not run.queued))
        if not any(run.pull or any(job.failed for job in run.jobs) for run in runs):
            return
        now, publisher, url = commit_status(runs), bot.publisher(repo), None
        if now.state == "success" and (unread := _unread(bot, repo, sha)):
            publisher.set_status(sha, unread)
            return
        current = [pull for pull in pulls if bot.repo(repo).pull(pull).head_sha == sha]
        # A queue's commit becomes the branch's own. What fails from then on is not the pull request's news.
        merged = any(run.on_default for run in runs)
        queued = {run.pull for run in runs if run.pull and run.queued and not merged}
        if not now.waiting:
            known, prefix = IssueTracker(bot, repo).known, bot.settings.command_prefix
            shown = replace(now, judged=[*now.judged, *let_through(runs)]) if pulls else now
            # A job's own section gives way to the bot's account of its run.
            told = {run.forge_id for run in runs if any(job.failures for job in run.jobs)}
            text = triage_comment(shown, sha, known, prefix, on_default=not (pulls or queued))
            # A linter's failure is plain from CI itself, and a green run needs no word at all.
            worth = bool(shown.judged or now.untried or now.infrastructure)
            try:
                for pull in current:
                    url = publisher.comment(
                        pull,
                        KEY,
                        text,
                        create=worth,
                        keep=lambda its: its.sha == sha and its.run[0] not in told,
                    )
                for pull in queued:
                    url = publisher.comment(pull, QUEUE_KEY, f"{IN_THE_QUEUE}\n\n{text}", create=worth)
                # Also once a rerun has cleared every verdict, or the last check would stay red.
                if any(each.result for run in runs for job in run.jobs for each in job.failures):
                    publisher.set_check(sha, _check(bot, repo, now, text))
            except Refused as error:  # A locked conversation must not cost the status.
                log.warning("%s: %s", repo, error)
            if current or not pulls:
                _rerun_flakes(bot, runs)
        summary = clip(escape.title(now.summary), 140)
        publisher.set_status(sha, Status(CONTEXT, now.state, summary, url or runs[-1].url))


def report_unread(bot: Bot, repo: str, run: Run, why: str) -> None:
    """A red run could not be stored. It is noted, so that another workflow's green one does not hide it."""
    said, note = clip(escape.title(f"Could not read the CI run: {why}"), 140), f"unread:{run.sha}"
    with bot.store.db.lock(repo, "report"):
        entry = {"attempt": run.attempt, "said": said, "url": run.url}
        bot.store.notes.set(repo, note, (bot.store.notes.get(repo, note) or {}) | {str(run.id): entry})
        bot.publisher(repo).set_status(run.sha, Status(CONTEXT, "error", said, run.url))


def _unread(bot: Bot, repo: str, sha: str) -> Status | None:
    for run_id, entry in (bot.store.notes.get(repo, f"unread:{sha}") or {}).items():
        stored = bot.store.runs.on_commit(repo, sha)
        if not any(run.forge_id == int(run_id) and run.attempt >= entry["attempt"] for run in stored):
            return Status(CONTEXT, "error", entry["said"], entry["url"])
    return None


def _check(bot: Bot, repo: str, now: CommitStatus, text: str) -> Check:
    environments = bot.project_or_default(repo).environments if bot.forge.me().is_app else {}
    annotations = {}
    for job, each in now.judged:
        failure = each.result and (each.result.failure or each.failure)
        if each.result and failure and failure.file and failure.line:
            root = environments.get(job.environment or "", Environment()).root
            annotations[each.result_id] = Annotation(
                posixpath.normpath(posixpath.join(root, failure.file)),
                failure.line,
                "failure" if each.result.blocks else "warning",
                clip(f"{each.result.verdict}: {each.result.test}", 250),
                clip(each.result.reason or failure.message or "This test failed.", 2000),
            )
    title, listed = clip(escape.title(now.summary), 140), tuple(annotations.values())[:MAX_ANNOTATIONS]
    return Check("flakebot", "success" if now.state == "success" else "failure", title, text, listed)


def _rerun_flakes(bot: Bot, runs: Sequence[CiRun]) -> None:
    """Once, and only where the settings ask for it and every failure of the run is a proven flake."""
    for run in runs:
        if not only_flakes(run) or run.attempt > 1 or run.queued:
            continue
        project = bot.project_or_default(run.repo)
        # A run that a person stopped ends as `cancelled`.
        failed_fast = run.conclusion == "failure" and any(job.conclusion == "cancelled" for job in run.jobs)
        if not (project.issues.rerun_flakes or (failed_fast and project.ci.rerun_cancelled)):
            continue
        note, live = f"rerun:{run.forge_id}", bot.repo(run.repo).run(run.forge_id)
        if live.attempt == 1 and live.conclusion and not bot.store.notes.get(run.repo, note):
            try:
                bot.publisher(run.repo).rerun_failed(run.forge_id)
            except (Unsupported, Refused) as error:
                log.warning("%s: run %d cannot be rerun: %s", run.repo, run.forge_id, error)
            bot.store.notes.set(run.repo, note, True)


def only_flakes(run: CiRun) -> bool:
    alone = commit_status([run])
    others = alone.waiting or alone.untried or alone.unexplained or alone.infrastructure
    found = {(result.verdict, result.blocks) for result in alone.results}
    return not others and found == {(Verdict.FLAKE, False)}
