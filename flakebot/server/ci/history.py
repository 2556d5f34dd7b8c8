"""What CI's other runs say about a failure, gathered into the question for the engine.

A failure is known if the default branch had it within 90 days, in the same environment and at the same
statement, and since any fix that the commit contains. A retry, a rerun or trials must have shown it to be
intermittent. The commit that had it must not contain the one in question, so no push is its own history.
"""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from flakebot.ci.environments import environment_of, same_environment
from flakebot.ci.replays import replay_of
from flakebot.ci.runs import BRANCH_EVENTS, CiJob, CiRun
from flakebot.ci.suspects import Suspect
from flakebot.forges.values import QUEUE_EVENTS, Tested
from flakebot.model.question import Question
from flakebot.server.ci.evidence import read_jobs
from flakebot.server.context import Bot
from flakebot.server.issues.tracker import IssueTracker

# How long a failure on the default branch counts as history.
MEMORY = timedelta(days=90)

_OF_THEIR_COMMIT = (*BRANCH_EVENTS, *QUEUE_EVENTS)


class CiHistory:
    """Make one for each piece of work: it remembers what the forge said."""

    def __init__(self, bot: Bot, run: CiRun) -> None:
        self._bot, self._run = bot, run
        self._tracker = IssueTracker(bot, run.repo)
        self._project = bot.project_or_default(run.repo)
        self._of_base: list[CiJob] | None = None

    def question(self, suspect: Suspect) -> Question:
        first = suspect.first
        job = next(job for job in self._run.jobs if first in job.failures)
        return Question(
            suspect.signature.test,
            suspect.signature,
            replay_of(job, first) or first.replay,
            in_history=self.shows_intermittent(suspect),
            passed_on_same_tree=passed_on_same_tree(self._bot, self._run, suspect),
            message=first.failure.message,
            passed_on_base=self._passed_on_base(suspect),
        )

    def shows_intermittent(self, suspect: Suspect) -> bool:
        """On the default branch, in each of the suspect's jobs, and without the commit that is in question.

        Failures from before a fix that head contains say nothing about head.
        """
        run, tracker = self._run, self._tracker
        since, case = run.ended_at - MEMORY, tracker.filed(suspect.signature)
        if case and case.fixed_at and tracker.contains_fix(case, run.head or run.sha):
            since = max(since, case.fixed_at)
        seen = self._bot.store.runs.intermittent_on_default(run.repo, suspect.signature, since)
        return all(
            any(
                same_environment(self._project, (run.workflow, job), (each.workflow, each.job))
                and not tracker.contains(each.sha, run.sha)
                for each in seen
            )
            for job in suspect.jobs
        )

    def _passed_on_base(self, suspect: Suspect) -> bool:
        run, test = self._run, suspect.signature.test
        if run.base is None or suspect.environment is None:
            return False
        jobs = [job for each in self._bot.store.runs.on_commit(run.repo, run.base) for job in _own_jobs(each)]
        if not {job.name for job in jobs} >= set(suspect.jobs):
            if self._of_base is None:
                self._of_base = list(self._unstored_jobs(run.base))
            jobs += self._of_base
        here = {environment_of(self._project, name) for name in suspect.jobs}
        jobs = [job for job in jobs if environment_of(self._project, job.name) in here]
        if any(each.failure.signature.test == test for job in jobs for each in job.failures):
            return False
        stored = self._bot.store.runs.history(run.repo, test)
        reported = {each.job for each in stored if each.sha == run.base}
        return any(
            test in job.passed or job.name in reported or (job.name in suspect.jobs and _ran_all(job))
            for job in jobs
        )

    def _unstored_jobs(self, sha: str) -> Iterator[CiJob]:
        """They are left unstored, since a poll would then take their failures for triaged."""
        bot, repo = self._bot, self._run.repo
        stored = {run.forge_id for run in bot.store.runs.on_commit(repo, sha)}
        for live in map(bot.repo(repo).run, sorted(set(bot.repo(repo).run_ids_on(sha)) - stored)):
            if live.event in _OF_THEIR_COMMIT:
                ended = [job for job in bot.repo(repo).jobs(live) if job.conclusion not in (None, "skipped")]
                yield from read_jobs(bot, repo, live, ended, self._project, Tested(sha, None), latest=True)


def passed_on_same_tree(bot: Bot, run: CiRun, suspect: Suspect) -> bool:
    others = bot.store.runs.on_commit(run.repo, run.sha)
    return any(each.retried for each in suspect.failures) or any(
        other.green & set(suspect.jobs)
        for other in others
        if other.workflow == run.workflow and other.same_tree(run)
    )


def _own_jobs(run: CiRun) -> Sequence[CiJob]:
    """A pull request's run may have tested a merge, and a comment's run anything."""
    return run.jobs if run.event in _OF_THEIR_COMMIT else ()


def _ran_all(job: CiJob) -> bool:
    return job.conclusion == "success" or (bool(job.failures) and not job.cut_short and not job.unrun)
