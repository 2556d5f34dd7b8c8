"""Telling the forge what a step found, with the job's token: a pull request's comment, or issues.

Jobs that file different failures in the same second may go past the daily cap. On Gitea all jobs share one
account, so a fork's job may edit what another wrote; no verdict depends on that text. A failing job there
also reads the whole list of issues, because Gitea cannot list those of that account.
"""

import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import quote

from flakebot.ci import claims, sections
from flakebot.ci.environments import environment_of
from flakebot.ci.lifecycle import Occurrence
from flakebot.ci.runs import BRANCH_EVENTS, CiFailure, CiRun
from flakebot.ci.runs import CiJob as RunJob
from flakebot.ci.suspects import is_mass, suspects
from flakebot.forges.errors import BadCredentials, ForgeError, Refused
from flakebot.forges.values import Status
from flakebot.model.errors import UserError
from flakebot.model.step import StepReport
from flakebot.render.text import clip, plural
from flakebot.server.context import Bot
from flakebot.server.issues.mass import file_mass_failure
from flakebot.server.issues.tracker import IssueTracker
from flakebot.server.oneoff import one_off_bot
from flakebot.settings.masking import Masker
from flakebot.settings.project import ProjectSettings, parse_project
from flakebot.step.claim import without_secrets
from flakebot.step.comment import keep_section, section_text
from flakebot.step.job import CiJob
from flakebot.step.origin import Origin, origin_of

TIME_LIMIT = 120.0

Say = Callable[[str], None]


def publish(
    report: StepReport,
    job: CiJob,
    token: str,
    settings: bytes,
    say: Say,
    environ: Mapping[str, str] = os.environ,
) -> None:
    """`settings` is base's `.flakebot.toml`. Never raises, and ends within `TIME_LIMIT`."""
    origin = origin_of(job, environ)
    if origin is None:
        return
    project = ProjectSettings()
    with suppress(UserError):  # The step has said so already.
        project = parse_project(settings)

    def work(bot: Bot) -> str:
        masked = without_secrets(report, environ, token)
        _announce(bot, origin, masked)
        if origin.pull:
            return _comment(bot, origin, masked)
        return _file(bot, origin, masked) if origin.on_default and origin.event in BRANCH_EVENTS else ""

    _attempt(work, origin, token, project, say, environ)


def clear(origin: Origin, token: str, say: Say, environ: Mapping[str, str]) -> None:
    """Take the job's earlier failures out of the comment. Never raises, and ends within `TIME_LIMIT`."""
    _attempt(lambda bot: keep_section(bot, origin, None), origin, token, None, say, environ)


def _attempt(
    work: Callable[[Bot], str],
    origin: Origin,
    token: str,
    project: ProjectSettings | None,
    say: Say,
    environ: Mapping[str, str],
) -> None:
    undone = "the pull request's comment is not up to date" if origin.pull else "issues are not up to date"
    said: list[str] = []

    def attempt() -> None:
        try:
            with one_off_bot(environ, token, project=project) as bot:
                said.append(work(bot))
        except BadCredentials:
            said.append(f"The forge does not accept FLAKEBOT_TOKEN, so {undone}.")
        except Refused as error:
            right = "pull-requests" if origin.pull else "issues"
            advice = f"Give the job `permissions: {right}: write`. A fork's job can only ever read."
            read_only = f"The token is read-only, so {undone}. {advice}"
            said.append(
                read_only if error.status in (403, 404) else f"The forge refused, so {undone}: {error}"
            )
        except (ForgeError, UserError) as error:
            said.append(f"There was trouble with the forge, so {undone}: {error}")
        except Exception as error:  # The job's outcome is settled, and no fault here may change it.
            said.append(f"Publishing failed, so {undone}: {error!r}")

    working = threading.Thread(target=attempt, name="publish", daemon=True)
    working.start()
    working.join(TIME_LIMIT)
    if text := said[0] if said else f"The forge took more than {TIME_LIMIT:g} s, so {undone}.":
        say(" ".join(Masker([token])(text).split()))


def _announce(bot: Bot, origin: Origin, report: StepReport) -> None:
    """A green job looks like any other, to people and to a server, unless it says what it let through."""
    if report.failures and not report.blocks:
        context = f"{claims.STATUS} ({quote(clip(origin.name, 100), safe=' (),')})"
        said = f"{plural(len(report.failures), 'failure')} let through"
        with suppress(ForgeError):
            bot.publisher(bot.settings.repos[0]).set_status(
                origin.sha, Status(context, "success", said, origin.url)
            )


def _comment(bot: Bot, origin: Origin, report: StepReport) -> str:
    if not report.failures:  # A linter's failure is plain from CI itself.
        return keep_section(bot, origin, None)
    tracker = IssueTracker(bot, bot.settings.repos[0], lazy=True)
    with suppress(Refused):  # The comment can do without links to issues.
        tracker.look()
    text = section_text(report, origin, _job(bot, origin, report), tracker.known)
    section = sections.Section(
        origin.key, sections.digest_of(text), origin.run, origin.sha, report.blocks, text
    )
    return keep_section(bot, origin, section)


def _file(bot: Bot, origin: Origin, report: StepReport) -> str:
    repo, now, job = bot.settings.repos[0], datetime.now(UTC), _job(bot, origin, report)
    base = report.base if report.base not in ("", report.head) else None
    run = CiRun(
        repo, *origin.run, origin.workflow, origin.sha, "failure", now, origin.url, base=base, jobs=(job,)
    )
    tracker = IssueTracker(bot, repo, lazy=True)
    if is_mass(suspects(run), bot.settings.mass_failure):
        file_mass_failure(tracker, run, job.failures)
    else:
        where = job.environment or job.name
        tracker.record(
            [
                Occurrence(each.failure, where, now, each.result, None, origin.sha, base, run=origin.url)
                for each in job.failures
                if each.result
            ]
        )
    touched = [case.url for case in bot.store.cases.all(repo) if case.number and case.last_seen >= now]
    return f"Tracked in {', '.join(touched)}" if touched else ""


def _job(bot: Bot, origin: Origin, report: StepReport) -> RunJob:
    environment = environment_of(bot.project(bot.settings.repos[0]), origin.name) or origin.name
    failures = tuple(CiFailure(each.failure, result=each.result) for each in report.failures)
    return RunJob(origin.name, environment, "failure", failures=failures)
