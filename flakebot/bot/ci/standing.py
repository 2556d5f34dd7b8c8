"""Whether a commit's failed jobs are all explained. The status is green only if they are."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from flakebot.forges.values import State
from flakebot.model.result import Result, Verdict
from flakebot.render.text import plural
from flakebot.store.runs import CiFailure, CiJob, CiRun

# Reasons for which a failure gets no experiments. They are stored, so their wording is fixed.
FORK = "a fork's code waits for a maintainer"
ONE_OF_MANY = "it is one of many"

_BLAMED = (Verdict.REGRESSION, Verdict.NEW_FLAKE)


@dataclass
class Standing:
    judged: list[tuple[CiJob, CiFailure]] = field(default_factory=list)
    untried: list[tuple[CiJob, CiFailure]] = field(default_factory=list)
    waiting: int = 0
    infrastructure: list[CiJob] = field(default_factory=list)
    unexplained: list[CiJob] = field(default_factory=list)
    """Failed with no failing test, as a linter does."""
    cut_short: list[tuple[CiJob, str]] = field(default_factory=list)

    @property
    def results(self) -> list[Result]:
        """Each once, though it may explain several jobs."""
        return list({each.result_id: each.result for _, each in self.judged if each.result}.values())

    @property
    def state(self) -> State:
        verdicts = {result.verdict for result in self.results if result.blocks}
        if verdicts - {Verdict.ERROR}:
            return "failure"
        if self.waiting:
            return "pending"
        if verdicts or self.infrastructure:
            return "error"
        return "failure" if self.untried or self.unexplained or self.cut_short else "success"

    @property
    def summary(self) -> str:
        """Plain text for the status, the gravest first."""
        ranked = sorted(self.results, key=lambda result: not result.blocks)
        counts = Counter(result.verdict for result in ranked)
        parts = [f"{count} {verdict}" for verdict, count in counts.items()]
        if self.waiting:
            parts.append(f"running experiments on {plural(self.waiting, 'failure')}")
        for why, count in Counter(each.untried for _, each in self.untried).items():
            parts.append(f"{plural(count, 'failure')} not tried" + ("" if why == ONE_OF_MANY else f": {why}"))
        parts += [f"{job.name} died of {job.infrastructure.partition(':')[0]}" for job in self.infrastructure]
        parts += [f"{job.name} failed, but none of its tests did" for job in self.unexplained]
        if self.cut_short:
            parts.append("some tests never ran, so rerun CI")
        if self.state == "success":
            return f"Not caused by this commit: {', '.join(parts)}" if parts else "No test failed"
        return "; ".join(parts)


def counted(runs: Sequence[CiRun]) -> list[CiRun]:
    """The runs that a commit's status is about.

    One that was cancelled gives way to another run of its workflow. With none, its tests are untested,
    however green the other workflows are: GitHub ends a job that hangs as `cancelled`.
    """
    ours = [run for run in runs if run.pull or run.on_default]
    ended = {run.workflow for run in ours if not _called_off(run)}
    return [run for run in ours if not (_called_off(run) and run.workflow in ended)] if ended else []


def _called_off(run: CiRun) -> bool:
    return run.conclusion == "cancelled" and not any(job.failed for job in run.jobs)


def standing(runs: Sequence[CiRun]) -> Standing:
    """`runs` are all attempts of all workflows on one commit, oldest first."""
    stories: dict[tuple[str, str, str, int], list[tuple[CiRun, CiJob]]] = defaultdict(list)
    for run in runs:
        # A run that failed outside its jobs has a stand-in under the workflow's name, which no rerun has.
        stories.pop((run.workflow, run.event, run.workflow, 0), None)
        # Jobs of a matrix may share a name, and are no reruns of each other. A rerun is of those that failed.
        namesakes: Counter[str] = Counter()
        for job in sorted(run.jobs, key=lambda job: job.conclusion == "success"):
            stories[run.workflow, run.event, job.name, namesakes[job.name]].append((run, job))
            namesakes[job.name] += 1

    found = Standing()
    for *earlier, (run, job) in stories.values():
        for old_run, old_job in earlier:
            if old_run.same_tree(run):
                _add_earlier(found, old_job, job)
        if job.failed:
            _add_latest(found, job)
        elif job.conclusion == "cancelled" and (run.conclusion != "success" or _has_failure(runs, run)):
            found.cut_short.append((job, "it was cancelled"))
    return found


def _has_failure(runs: Sequence[CiRun], run: CiRun) -> bool:
    return any(job.failed for each in runs if each.forge_id == run.forge_id for job in each.jobs)


def _add_latest(found: Standing, job: CiJob) -> None:
    failures = [each for each in job.failures if not each.retried]
    for each in failures:
        if each.result:
            found.judged.append((job, each))
        elif each.untried:
            found.untried.append((job, each))
        else:
            found.waiting += 1
    if job.infrastructure and (job.cut_short or not failures):
        found.infrastructure.append(job)
    elif not failures:
        found.unexplained.append(job)
    elif job.cut_short:
        found.cut_short.append((job, job.cut_short))


def _add_earlier(found: Standing, old: CiJob, latest: CiJob) -> None:
    """A rerun that passes makes up for tests that could not be judged, but excuses none that were blamed."""
    repeated = {each.failure.signature: each.result for each in latest.failures if not each.retried}
    for each in old.failures:
        if each.retried or (each.untried and not each.result):
            continue
        if each.failure.signature in repeated:
            # Or else enough reruns would meet a `flake` by chance.
            now = repeated[each.failure.signature]
            if each.result and each.result.verdict in _BLAMED and not (now and now.verdict in _BLAMED):
                found.judged.append((old, each))
        elif each.result is None:
            found.waiting += 1
        elif each.result.verdict is not Verdict.ERROR and not _of_the_machine(old, each.result):
            found.judged.append((old, each))


def _of_the_machine(job: CiJob, result: Result) -> bool:
    return bool(job.infrastructure) and result.verdict is Verdict.NOT_REPRODUCED
