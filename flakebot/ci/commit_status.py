"""Whether a commit's failed jobs are all explained. The status is green only if they are."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from flakebot.ci.replays import replay_of
from flakebot.ci.runs import BRANCH_EVENTS, IGNORED, CiFailure, CiJob, CiRun
from flakebot.forges.values import State
from flakebot.method.gate import Excuse, gate
from flakebot.model.gap import Gap, Requirement
from flakebot.model.result import Result, Verdict
from flakebot.render.text import plural

# Reasons for which a failure gets no experiments. They are stored, so their wording is fixed.
FORK = "a fork's code waits for a maintainer"
ONE_OF_MANY = "it is one of many"
NO_PULL = "it has no pull request"
SUPERSEDED = "a newer push replaced this commit"
CLOSED = "the pull request was closed"
# These end when the commit is the head of an open pull request.
UNTIL_OPEN = (NO_PULL, SUPERSEDED, CLOSED)


@dataclass
class CommitStatus:
    judged: list[tuple[CiJob, CiFailure]] = field(default_factory=list)
    untried: list[tuple[CiJob, CiFailure]] = field(default_factory=list)
    waiting: int = 0
    infrastructure: list[CiJob] = field(default_factory=list)
    unexplained: list[CiJob] = field(default_factory=list)
    """Failed with no failing test, as a linter does."""
    cut_short: list[tuple[CiJob, str]] = field(default_factory=list)
    ignored: list[CiJob] = field(default_factory=list)
    unrun: list[str] = field(default_factory=list)
    """Commands, steps and jobs that a failure kept from running."""
    flaws: list[Gap] = field(default_factory=list)
    """What the bot knows to be wrong with a result that would excuse."""
    rerun_in_vain: bool = False
    """A failure of an earlier run blocks."""
    compared: bool = True
    """False on a default branch that had no green commit to be base."""

    @property
    def results(self) -> list[Result]:
        """Each once, though it may explain several jobs."""
        return list({each.result_id: each.result for _, each in self.judged if each.result}.values())

    @property
    def gaps(self) -> tuple[Gap, ...]:
        failures = (each.failure.signature.test for _, each in self.untried)
        unexplained = (
            *(f"`{result.test}` is `{result.verdict}`." for result in self.results if result.blocks),
            *(f"`{test}` went untried." for test in failures),
            *(f"`{job.name}` failed." for job in (*self.infrastructure, *self.unexplained)),
            *(["Experiments are still to come."] if self.waiting else []),
        )
        unrun = (*self.unrun, *(f"`{job.name}` did not run all its tests." for job, _ in self.cut_short))
        return gate(Excuse(flaws=tuple(self.flaws), unrun=unrun, unexplained=unexplained))

    @property
    def state(self) -> State:
        if not self.gaps:
            return "success"
        verdicts = {result.verdict for result in self.results if result.blocks}
        if verdicts - {Verdict.ERROR}:
            return "failure"
        if self.waiting:
            return "pending"
        return "error" if verdicts or self.infrastructure else "failure"

    @property
    def summary(self) -> str:
        """Plain text for the status, the gravest first."""
        ranked = sorted(self.results, key=lambda result: not result.blocks)
        counts = Counter(_word(result) for result in ranked)
        parts = [f"{count} {word}" for word, count in counts.items()]
        if self.state == "success":
            return self._why_green(counts)
        if self.waiting:
            parts.append(f"running experiments on {plural(self.waiting, 'failure')}")
        for why, count in Counter(each.untried for _, each in self.untried).items():
            parts.append(f"{plural(count, 'failure')} not tried" + ("" if why == ONE_OF_MANY else f": {why}"))
        parts += [f"{job.name} died of {job.infrastructure.partition(':')[0]}" for job in self.infrastructure]
        parts += [f"{job.name} failed, and no failing test was found" for job in self.unexplained]
        if self.cut_short:
            parts.append("some tests never ran or left no result, so rerun CI")
        if self.asks_for_rerun:
            parts.append(f"rerun CI: {' '.join(self.unrun)}")
        parts += [gap.missing for gap in self.flaws]
        return "; ".join(parts).replace("`", "")

    def _why_green(self, counts: Counter[str]) -> str:
        said = []
        if listed := counts[Verdict.QUARANTINED]:
            said.append(f"Let through by quarantine, not by evidence: {plural(listed, 'failure')}")
        if shown := [f"{count} {word}" for word, count in counts.items() if word != Verdict.QUARANTINED]:
            opening = "Not caused by this commit" if self.compared else "No green commit to compare with"
            said.append(f"{opening}: {', '.join(shown)}")
        if self.ignored:
            said.append(f"Not counted: {', '.join(job.name for job in self.ignored)}")
        return ". ".join(said) or "No job failed in its latest run"

    @property
    def asks_for_rerun(self) -> bool:
        """No rerun helps a commit that is at fault."""
        return bool(self.unrun) and not any(map(blames, self.results))


def blames(result: Result | None) -> bool:
    return result is not None and isinstance(result.verdict, Verdict) and result.verdict.blames


def _word(result: Result) -> str:
    excuses = result.verdict is not None and not result.verdict.blocks
    return f"{result.verdict} that is not excused" if excuses and result.blocks else str(result.verdict)


def counted(runs: Sequence[CiRun]) -> list[CiRun]:
    """The runs that a commit's status is about.

    One that was cancelled gives way to another run of its workflow. With none, its tests are untested,
    however green the other workflows are: GitHub ends a job that hangs as `cancelled`.
    """
    of_pull = any(run.pull for run in runs)
    ours = [run for run in runs if run.pull or run.on_default or (of_pull and run.event in BRANCH_EVENTS)]
    ended = {run.workflow for run in ours if not _called_off(run)}
    return [run for run in ours if not (_called_off(run) and run.workflow in ended)] if ended else []


def _called_off(run: CiRun) -> bool:
    return run.conclusion == "cancelled" and not any(job.failed for job in run.jobs)


def commit_status(runs: Sequence[CiRun]) -> CommitStatus:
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

    found = CommitStatus()
    for *earlier, (run, job) in stories.values():
        for old_run, old_job in earlier:
            _add_earlier(found, old_job, job, same_base=old_run.base == run.base)
        if job.failed:
            _add_latest(found, job)
        elif job.conclusion == IGNORED:
            found.ignored.append(job)
        elif job.conclusion == "cancelled" and (run.conclusion != "success" or _has_failure(runs, run)):
            found.cut_short.append((job, "it was cancelled"))
    found.unrun = list(dict.fromkeys(found.unrun))
    _add_flaws(found, runs)
    return found


def let_through(runs: Sequence[CiRun]) -> list[tuple[CiJob, CiFailure]]:
    """What the jobs excused by themselves, each in its latest run. The status has no need of it."""
    latest = {(run.workflow, run.event, job.name): job for run in runs for job in run.jobs}
    return [(job, each) for job in latest.values() for each in job.failures if each.retried and each.result]


def _add_flaws(found: CommitStatus, runs: Sequence[CiRun]) -> None:
    alone = [job for run in runs if run.on_default and not run.base for job in run.jobs]
    for job, each in found.judged:
        if not each.result or each.result.blocks:
            continue
        test, found.compared = each.result.test, found.compared and job not in alone
        if job in alone and each.result.verdict is Verdict.BROKEN:
            missing = f"`{test}` always fails, and no green commit shows since when."
            found.flaws.append(Gap(Requirement.BASE_IS_BASE, missing, "Fix the test, or what it checks."))
        if replay_of(job, each) is None:
            missing = f"So many tests failed that CI's order for `{test}` was not kept."
            found.flaws.append(Gap(Requirement.AS_CI_RAN_IT, missing, "Fix the other failures first."))


def _has_failure(runs: Sequence[CiRun], run: CiRun) -> bool:
    return any(job.failed for each in runs if each.forge_id == run.forge_id for job in each.jobs)


def _add_latest(found: CommitStatus, job: CiJob) -> None:
    failures = [each for each in job.failures if not each.retried]
    for each in failures:
        if each.result:
            found.judged.append((job, each))
        elif each.untried:
            found.untried.append((job, each))
        else:
            found.waiting += 1
    found.unrun += job.unrun if failures else ()
    if job.infrastructure and (job.cut_short or not failures):
        found.infrastructure.append(job)
    elif not failures:
        found.unexplained.append(job)
    elif job.cut_short:
        found.cut_short.append((job, job.cut_short))


def _add_earlier(found: CommitStatus, old: CiJob, latest: CiJob, *, same_base: bool) -> None:
    """A later run makes up for tests that cannot be judged here. It settles no other failure by passing."""
    repeated = {each.failure.signature: each.result for each in latest.failures if not each.retried}
    for each in (each for each in old.failures if not each.retried):
        result, signature = each.result, each.failure.signature
        if signature in repeated and same_base:
            # Or else enough reruns would meet a `flake` by chance.
            if blames(result) and not blames(repeated[signature]):
                found.judged.append((old, each))
                found.rerun_in_vain = True
        elif result:
            if result.verdict is not Verdict.ERROR and not _of_the_machine(old, result):
                found.judged.append((old, each))
                found.rerun_in_vain |= result.blocks
        elif not each.untried:
            found.waiting += 1
        elif each.untried != ONE_OF_MANY and old.environment and not old.infrastructure:
            found.untried.append((old, each))
            found.rerun_in_vain = True


def _of_the_machine(job: CiJob, result: Result) -> bool:
    return bool(job.infrastructure) and result.verdict is Verdict.NOT_REPRODUCED
