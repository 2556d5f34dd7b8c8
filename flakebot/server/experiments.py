"""These commits, this environment, these questions: results."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from flakebot.model.errors import CannotRun
from flakebot.model.question import Question
from flakebot.model.result import Progress, Result, Verdict
from flakebot.server.engines import TrialConfig, TrialEngine, Watch
from flakebot.server.fleet.placement import engine_for
from flakebot.server.fleet.split import split_soak
from flakebot.server.jobs.task import Running
from flakebot.store.results import ResultKind, StoredResult


@dataclass(frozen=True, slots=True)
class Ask:
    kind: ResultKind
    question: Question
    """For a soak or a verification, only its test matters."""
    until_fail: bool = False
    notes: tuple[str, ...] = ()
    """What the result should say beside what the engine found."""


def run(
    job: Running, config: TrialConfig, asks: Sequence[Ask], watch: Watch | None = None
) -> list[StoredResult]:
    """One result for each ask, in order, masked and stored.

    Each is stored as it comes, so a job that starts again goes on where it was. A set-up that fails gives
    `error` results. Raises `Stopped` if the job is stopped.
    """
    answers = {stored.ask: stored for stored in job.bot.store.results.of_job(job.record.id)}
    wanted = {_name(config, ask): ask for ask in asks}
    try:
        for name, ask in wanted.items():
            if ask.kind == "soak" and name not in answers:
                test, report = ask.question.test, _reporter(job, watch)
                if shared := split_soak(job, config, name, test, ask.until_fail, report):
                    answers[name] = record(job, config, ask, shared)
        if wanted.keys() - answers.keys():
            with open_engine(job, config, watch) as engine:
                for name, ask in wanted.items():
                    if name not in answers:
                        result = _answer(engine, ask)
                        job.check()
                        answers[name] = record(job, config, ask, result)
    except CannotRun as error:
        job.check()
        for name in wanted.keys() - answers.keys():
            answers[name] = record(job, config, wanted[name], cannot_run(wanted[name], str(error)))
    return [answers[_name(config, ask)] for ask in asks]


@contextmanager
def open_engine(job: Running, config: TrialConfig, watch: Watch | None = None) -> Iterator[TrialEngine]:
    """For what `run` does not cover, such as listing tests. Raises `CannotRun`."""
    with engine_for(job, config, _reporter(job, watch)) as engine:
        yield engine


def _reporter(job: Running, watch: Watch | None) -> Watch:
    def report(progress: Progress) -> None:
        job.progress = progress
        if watch:
            watch(progress)

    return report


def record(job: Running, config: TrialConfig, ask: Ask, result: Result) -> StoredResult:
    result = replace(result, notes=(*ask.notes, *result.notes))
    stored = StoredResult(
        repo=job.record.repo,
        job_id=job.record.id,
        ask=_name(config, ask),
        kind=ask.kind,
        environment=config.name,
        head=config.head,
        base=config.base,
        pull=config.pull,
        result=replace(job.bot.mask.within(result), test=result.test),
        created_at=datetime.now(UTC),
    )
    return job.bot.store.results.add(stored)


def cannot_run(ask: Ask, why: str) -> Result:
    return Result(ask.question.test, Verdict.ERROR, why)


def _answer(engine: TrialEngine, ask: Ask) -> Result:
    match ask.kind:
        case "triage":
            return engine.triage(ask.question)
        case "soak":
            return engine.soak(ask.question.test, until_fail=ask.until_fail)
        case "fix":
            return engine.fix(ask.question)
        case "verify":
            return engine.verify(ask.question.test)
    raise ValueError(f"one engine cannot answer a {ask.kind}")


def _name(config: TrialConfig, ask: Ask) -> str:
    signature = ask.question.signature
    where = (signature.kind, signature.function, signature.statement) if signature else ()
    parts = (ask.kind, config.head, config.base, config.name, config.profile.name, ask.question.test, *where)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]
