"""A bisection as a part of a job, and the one that a new issue gets unasked."""

from dataclasses import replace
from typing import ClassVar

from flakebot.ci.cases import CaseState
from flakebot.ci.environments import environment_named
from flakebot.model.bisection import Onset
from flakebot.model.errors import CannotRun, UserError
from flakebot.model.failure import Signature
from flakebot.model.question import Question
from flakebot.model.result import Progress, Result
from flakebot.render.markdown import result_markdown
from flakebot.render.place import Place
from flakebot.server import experiments
from flakebot.server.engines import TrialConfig
from flakebot.server.fleet.placement import LEAST_CORES, move_if_misplaced
from flakebot.server.jobs.task import Running, Task
from flakebot.server.queue.order import USUAL
from flakebot.server.queue.ticket import TRIALS, Ticket

UNASKED_BUDGET = 120.0
# What makes one cheap: the triage met so many failures within that time.
ENOUGH_FAILURES = 5
REPORT_LIMIT = 12_000
_NO_NEWS = (Onset.UNSETTLED, Onset.NOT_REPRODUCED)


def bisected(job: Running, config: TrialConfig, test: str, signature: Signature | None = None) -> Result:
    """`config.base` is the good commit, if one is known. Masked and stored, so a repeat costs nothing."""

    def watch(progress: Progress) -> None:
        job.progress = progress

    bot, repo, ask = job.bot, job.record.repo, experiments.Ask("bisect", Question(test, signature))
    for stored in bot.store.results.of_job(job.record.id):
        return stored.result
    if config.environment.executor != "local":
        raise UserError(
            f"the environment `{config.name}` runs on the repository's own runners, where `bisect` does "
            "not. Run `flakebot bisect` on such a machine, or name another with `--environment`"
        )
    try:
        move_if_misplaced(job, config)
        with bot.member.cores(LEAST_CORES, job.check):
            mirror, branch = bot.mirror(repo), bot.default_branch(repo)
            result = bot.engines.bisect(mirror, branch, config, ask.question, watch, job.stop)
    except CannotRun as error:
        result = experiments.cannot_run(ask, str(error))
    job.check()
    if (found := result.bisection) and (landed := found.merge.sha if found.merge else found.first_bad):
        result = replace(result, bisection=replace(found, pull=bot.repo(repo).merged_in(landed)))
    return experiments.record(job, config, ask, result).result


def report(result: Result, place: Place) -> str:
    """The forge turns the commit's id and the pull request's number into links."""
    found, remark = result.bisection, ""
    if found and (found.first_bad or found.pull):
        remark = f"It came in with {found.first_bad or 'a commit'}{f' in #{found.pull}' * bool(found.pull)}."
    return result_markdown(result, place, remark=remark, limit=REPORT_LIMIT)


def show_in_issue(job: Running, number: int, result: Result) -> None:
    """Unless it found nothing out."""
    if result.bisection and result.bisection.onset not in _NO_NEWS:
        said = report(result, job.bot.place("", on_default_branch=True))
        with job.bot.store.db.lock(job.record.repo, "issues"):
            job.bot.publisher(job.record.repo).edit_issue(number, {"bisection": f"---\n\n{said}"})


def is_cheap(triage: Result) -> bool:
    return triage.head.failures >= ENOUGH_FAILURES and triage.seconds <= UNASKED_BUDGET


class BisectIssue(Task):
    kind: ClassVar[str] = "bisect-issue"
    number: int

    def ticket(self) -> Ticket:
        title = f"Find the commit that began #{self.number}"
        return Ticket(str(self.number), title, TRIALS, 2 * USUAL, self.number)

    def run(self, job: Running) -> None:
        case, project = job.bot.store.cases.by_number(self.repo, self.number), job.bot.project(self.repo)
        if not case or case.state is not CaseState.OPEN:
            return
        name, signature = case.environments[0], case.signatures[0]
        environment = environment_named(project, name)
        if environment.executor == "local":
            profile = replace(project.profile("default"), budget=UNASKED_BUDGET)
            config = TrialConfig(case.until_sha or case.sha, case.since_sha, name, environment, profile)
            show_in_issue(job, self.number, bisected(job, config, signature.test, signature))
