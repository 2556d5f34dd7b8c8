"""Bringing a commit's status, check run and comment into line with what the store knows of it."""

import logging
import posixpath
from collections.abc import Sequence

from flakebot.bot.ci.comment import triage_comment
from flakebot.bot.ci.standing import Standing, standing
from flakebot.bot.context import Bot
from flakebot.bot.issues.tracker import Tracker
from flakebot.forges.errors import Refused, Unsupported
from flakebot.forges.values import Annotation, Check, Status
from flakebot.model.result import Verdict
from flakebot.render import escape
from flakebot.render.text import clip
from flakebot.settings.project import Environment
from flakebot.store.runs import CiRun

log = logging.getLogger(__name__)

CONTEXT = "flakebot/triage"
MAX_ANNOTATIONS = 50


def report(bot: Bot, repo: str, sha: str) -> None:
    """Safe to call at any time and in any order, since it says only what is so now."""
    with bot.store.db.lock(repo, "report"):
        runs = [run for run in bot.store.runs.on_commit(repo, sha) if _matters(run)]
        pull = next((run.pull for run in reversed(runs) if run.pull), None)
        if not pull and not any(job.failed for run in runs for job in run.jobs):
            return
        now, publisher, url = standing(runs), bot.publisher(repo), None
        current = pull is not None and bot.repo(repo).pull(pull).head_sha == sha
        if not now.waiting:
            known, prefix = Tracker(bot, repo).known, bot.settings.command_prefix
            text = triage_comment(now, sha, known, prefix, on_default=not pull)
            try:
                if pull and current:
                    # A linter's failure is plain from CI itself, and a green run needs no word at all.
                    worth = bool(now.judged or now.untried or now.infrastructure)
                    url = publisher.comment(pull, "triage", text, create=worth)
                if now.judged:
                    publisher.set_check(sha, _check(bot, repo, now, text))
            except Refused as error:  # A locked conversation must not cost the status.
                log.warning("%s: %s", repo, error)
            if current or not pull:
                _rerun_flakes(bot, runs)
        summary = clip(escape.title(now.summary), 140)
        publisher.set_status(sha, Status(CONTEXT, now.state, summary, url or runs[-1].url))


def _matters(run: CiRun) -> bool:
    called_off = run.conclusion == "cancelled" and not any(job.failed for job in run.jobs)
    return bool(run.pull or run.on_default) and not called_off


def _check(bot: Bot, repo: str, now: Standing, text: str) -> Check:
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
    conclusion = "success" if now.state == "success" else "failure"
    listed = tuple(annotations.values())[:MAX_ANNOTATIONS]
    return Check("flakebot", conclusion, clip(escape.title(now.summary), 140), text, listed)


def _rerun_flakes(bot: Bot, runs: Sequence[CiRun]) -> None:
    """Once, and only where the repository asks for it and every failure of the run is a proven flake."""
    for run in runs:
        if (
            not only_flakes(run)
            or run.attempt > 1
            or not bot.project_or_default(run.repo).issues.rerun_flakes
        ):
            continue
        note, live = f"rerun:{run.forge_id}", bot.repo(run.repo).run(run.forge_id)
        if live.attempt == 1 and live.conclusion and not bot.store.notes.get(run.repo, note):
            try:
                bot.publisher(run.repo).rerun_failed(run.forge_id)
            except (Unsupported, Refused) as error:
                log.warning("%s: run %d cannot be rerun: %s", run.repo, run.forge_id, error)
            bot.store.notes.set(run.repo, note, True)


def only_flakes(run: CiRun) -> bool:
    alone = standing([run])
    others = alone.waiting or alone.untried or alone.unexplained or alone.infrastructure
    return not others and {result.verdict for result in alone.results} == {Verdict.FLAKE}
