"""Showing a step's answer: in the log, the job's summary, annotations, and the files that were asked for."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from flakebot.model.errors import UserError
from flakebot.model.step import StepReport
from flakebot.model.trial import Outcome
from flakebot.render.step import annotations, step_json, step_lines, step_markdown
from flakebot.step.command import CommandRun
from flakebot.step.job import CiJob

Tests = Iterable[tuple[str, Outcome, float]]


def show(report: StepReport, job: CiJob) -> None:
    from flakebot.render.terminal import print_result

    print()
    for result in report.results:
        print_result(result, on_default_branch=report.on_default_branch)
    lines = [*step_lines(report), *(annotations(report) if job.system in ("github", "gitea") else ())]
    print("\n".join(lines), flush=True)
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with suppress(OSError), open(summary, "a", encoding="utf-8", errors="replace") as file:
            file.write(f"\n{step_markdown(report)}\n")


def write_files(report: StepReport, tests: Tests, as_json: Path | None, as_junit: Path | None) -> None:
    if as_json:
        _write(as_json, f"{step_json(report)}\n".encode())
    if as_junit:
        from flakebot.render.junit import step_junit

        _write(as_junit, step_junit(report, tests))


def tests_of(run: CommandRun) -> Tests:
    from flakebot.step.failures import Outcomes
    from flakebot.workspaces.local import LocalProject

    project_at = cache(lambda folder: LocalProject.at(folder, (), "default", None, None))
    return Outcomes(run, project_at).tests() if run.folder else ()


def _write(path: Path, content: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
