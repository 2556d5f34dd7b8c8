"""Which job each artifact's report belongs to. No forge says, and a wrong guess could excuse a job."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta

from flakebot.forges.values import Artifact, Job
from flakebot.reports.report import Report

FAILED = ("failure", "timed_out")

# A runner's clock gives a job's times, and the forge's gives an artifact's.
_SKEW = timedelta(seconds=2)
_WORD = re.compile(r"[a-z]+|\d+(?:\.\d+)*")


def attribute(
    jobs: Sequence[Job], logs: Mapping[int, Report], artifacts: Sequence[tuple[Artifact, Report]]
) -> dict[int, list[Report]]:
    """The reports of each job, by its id. Failures that cannot be placed are left to the logs."""
    given: dict[int, list[Report]] = {job.id: [] for job in jobs}
    for artifact, report in artifacts:
        fits = _candidates(jobs, logs, artifact, report)
        sure = len(fits) == 1 or not report.failures or all(_shared(logs, job, report) for job in fits)
        if fits and sure:
            given[min(fits, key=lambda job: len(given[job.id])).id].append(report)
    return given


def _candidates(
    jobs: Sequence[Job], logs: Mapping[int, Report], artifact: Artifact, report: Report
) -> list[Job]:
    at, words = artifact.uploaded_at, _words(artifact.name)
    # An artifact from before a job began is an earlier attempt's.
    fits = [job for job in jobs if not job.started_at or job.started_at - _SKEW <= at]
    clues: list[Callable[[Job], int]] = [
        lambda job: not job.ended_at or at <= job.ended_at + _SKEW,
        lambda job: len(words & _words(job.name) - {"test", "tests"}),
        lambda job: _shared(logs, job, report),
        lambda job: "test" in job.name.lower(),
        lambda job: (job.conclusion in FAILED) == bool(report.failures),
    ]
    for clue in clues:
        best = max(map(clue, fits), default=0)
        fits = [job for job in fits if clue(job) == best]
    return fits


def _shared(logs: Mapping[int, Report], job: Job, report: Report) -> int:
    """How many failures the job's log has in common with the report. Their ids are not yet comparable."""
    return len(_failed_names(logs.get(job.id, Report())) & _failed_names(report))


def _failed_names(report: Report) -> set[str]:
    return {case.test.rpartition("::")[2] for case in report.failures}


def _words(name: str) -> set[str]:
    return set(_WORD.findall(name.lower()))
