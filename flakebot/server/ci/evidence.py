"""Downloading what a run left behind, and reading it into the jobs that the store keeps."""

import logging
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from flakebot.ci.attribution import FAILED, attribute
from flakebot.ci.claims import Claim, read_claim, with_claim
from flakebot.ci.environments import environment_named, environment_of
from flakebot.ci.replays import without_repeats
from flakebot.ci.runs import IGNORED, CiFailure, CiJob
from flakebot.ci.untested.steps import Failed
from flakebot.forges.errors import NotFound, TooLarge
from flakebot.forges.values import Artifact, Job, Run, Tested
from flakebot.model.errors import UserError
from flakebot.model.trial import Outcome
from flakebot.reports.report import Report, combine
from flakebot.runners.reading import read_artifact, read_log, resolve
from flakebot.server.ci.claims import excused_something
from flakebot.server.ci.never_ran import WorkflowSurvey, steps_in
from flakebot.server.context import Bot
from flakebot.settings.masking import Masker
from flakebot.settings.project import Environment, ProjectSettings
from flakebot.workspaces.sandboxed import UnknownCommit

log = logging.getLogger(__name__)

MAX_LOG = 64 * 1024**2
MAX_GREEN_LOG = 8 * 1024**2
MAX_ARTIFACT = 64 * 1024**2
MAX_ARTIFACTS = 100

_LIKELY_REPORT = re.compile(r"junit|xunit|test|report|result|xml", re.IGNORECASE)


def read_jobs(
    bot: Bot, repo: str, run: Run, jobs: Sequence[Job], project: ProjectSettings, tested: Tested, latest: bool
) -> list[CiJob]:
    reader, logs, steps, artifacts = bot.repo(repo), {}, {}, []
    claims: dict[int, Claim | None] = {}
    failed = [job for job in jobs if job.conclusion in FAILED]
    with tempfile.TemporaryDirectory(prefix="flakebot-") as folder:
        file = Path(folder, "file")
        uploaded = reader.artifacts(run) if latest else []
        green = [job for job in jobs if job.conclusion == "success"]
        for job in (*failed, *(green if green and excused_something(bot, repo, run, uploaded) else ())):
            try:
                reader.save_log(job, file, MAX_LOG if job in failed else MAX_GREEN_LOG)
                if job in failed:
                    logs[job.id], steps[job.id] = read_log(file, job.name), steps_in(file)
                with file.open("rb") as lines:
                    # A fork's word counts for its pull request and nowhere else.
                    claims[job.id] = read_claim(lines, run.id) if run.pull or not run.from_fork else None
            except NotFound:
                log.info("%s: the log of job %s is gone", repo, job.name)
        for artifact in _worth_reading(uploaded, any_failed=bool(failed)):
            try:
                reader.save_artifact(artifact, file, MAX_ARTIFACT)
            except (NotFound, TooLarge) as error:
                log.info("%s: artifact %s is left out: %s", repo, artifact.name, error)
                continue
            report = read_artifact(file, artifact.name)
            if report.cases or (_LIKELY_REPORT.search(artifact.name) and _damaged(report)):
                artifacts.append((artifact, report))

    given = attribute(jobs, logs, artifacts)
    reports = {job.id: combine([*given[job.id], logs.get(job.id, Report())]) for job in jobs}
    resolve = _resolver(bot, repo, tested.head) if any(report.cases for report in reports.values()) else None
    read = {}
    for job in jobs:
        name, report = environment_of(project, job.name), reports[job.id]
        if resolve:
            report = resolve(report, environment_named(project, name) if name else Environment())
        read[job.id] = as_stored(job, name, report, bot.mask, reported=bool(given[job.id]))
        if claim := claims.get(job.id):
            read[job.id] = with_claim(read[job.id], bot.mask.within(claim))

    red = {
        job.id: Failed(job.name, tests, bool(logs.get(job.id, Report()).cases), *steps.get(job.id, ((), 0)))
        for job in failed
        if (tests := tuple(each.failure.signature.test for each in read[job.id].failures if not each.retried))
    }
    survey = WorkflowSurvey(bot, repo, run, tested, project.ci)
    uncounted = survey.uncounted() if failed else ()
    for number, each in read.items():
        if each.name in uncounted and each.conclusion != "success":
            read[number] = CiJob(each.name, None, IGNORED, each.seconds, each.url)
        elif number in red:
            read[number] = replace(each, unrun=(*each.unrun, *survey.never_ran(red[number])))
    return list(read.values())


def as_stored(job: Job, environment: str | None, report: Report, mask: Masker, *, reported: bool) -> CiJob:
    # A log also shows tests that were allowed to fail. In a job that passed, they broke nothing.
    red = report.failures if job.conclusion in FAILED else ()
    broke = {case.test for case in red}
    retried = {case.test: case for case in report.cases if case.flaky and case.test not in broke}
    failures = [
        CiFailure(
            replace(case.failure, message=mask(case.failure.message)),
            replace(case.replay, options=tuple(map(mask, case.replay.options))),
            retried=index >= len(red),
        )
        for index, case in enumerate((*red, *retried.values()))
        if case.failure
    ]
    seconds = (job.ended_at - job.started_at).total_seconds() if job.started_at and job.ended_at else 0.0
    cut_short = report.cut_short or _damaged(report)
    return CiJob(
        name=job.name,
        environment=environment,
        conclusion=job.conclusion or "cancelled",
        seconds=max(seconds, 0.0),
        url=job.url,
        reported=reported,
        infrastructure=next((f"{each.kind}: {mask(each.line)}" for each in report.infrastructure), ""),
        cut_short=cut_short or ("the job ran out of time" if job.conclusion == "timed_out" else ""),
        failures=without_repeats(failures),
        passed=[case.test for case in report.cases if case.outcome is Outcome.PASSED],
    )


def _damaged(report: Report) -> str:
    return next((f"a report is unreadable ({each})" for each in report.unreadable if not each.foreign), "")


def _worth_reading(artifacts: Sequence[Artifact], *, any_failed: bool) -> list[Artifact]:
    """Most runs are green, and their wheels and images are not worth a download each time."""
    small = [each for each in artifacts if each.size <= MAX_ARTIFACT]
    likely = [each for each in small if _LIKELY_REPORT.search(each.name)]
    return [*likely, *(each for each in small if any_failed and each not in likely)][:MAX_ARTIFACTS]


def _resolver(bot: Bot, repo: str, commit: str) -> Callable[[Report, Environment], Report] | None:
    mirror = bot.mirror(repo)
    try:
        mirror.fetch(commit)
    except UnknownCommit:
        return None
    files = mirror.files(commit)

    def source(path: str) -> str | None:
        try:
            content = mirror.read(commit, path)
        except UserError:
            return None
        return None if content is None else content.decode(errors="replace")

    def resolved(report: Report, environment: Environment) -> Report:
        by_command = environment.runner in (None, "command") and bool(environment.command)
        return resolve(report, files, environment.root, source, by_command=by_command)

    return resolved
