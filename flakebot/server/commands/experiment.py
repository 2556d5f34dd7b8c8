"""What the commands that run code share: their place in the queue, their tests, and their reply."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from flakebot.ci.environments import environment_named, first_environment
from flakebot.model.errors import UserError
from flakebot.model.profile import Profile
from flakebot.model.question import Question
from flakebot.render import escape
from flakebot.render.markdown import LIMIT, results_markdown
from flakebot.render.place import Place
from flakebot.render.text import plural
from flakebot.server import experiments
from flakebot.server.changed_tests import changed_tests
from flakebot.server.commands.grammar import MOST_SECONDS, OPTIONS, USAGE, BotCommand
from flakebot.server.commands.reply import CommandReply
from flakebot.server.commands.target import Subject, Target, implied
from flakebot.server.context import Bot
from flakebot.server.engines import TrialConfig
from flakebot.server.jobs.task import Running, Task
from flakebot.server.pulls import current_pull, out_of_date
from flakebot.server.queue.order import URGENT
from flakebot.server.queue.ticket import TRIALS, Ticket
from flakebot.settings.project import ProjectSettings
from flakebot.store.results import ResultKind, StoredResult


class Experiment(Task):
    comment: int
    index: int
    """Which of the comment's commands this is."""
    command: BotCommand
    target: Target

    @abstractmethod
    def answer(self, job: Running, project: ProjectSettings) -> Sequence[str]:
        """Do the work, and return the reply's paragraphs."""

    def ticket(self) -> Ticket:
        title = f"{self.command.verb.capitalize()}, asked for in #{self.target.number}"
        sha = self.target.head if self.target.pull else None
        return Ticket(f"{self.comment}:{self.index}", title, TRIALS, URGENT, self.target.number, sha)

    def run(self, job: Running) -> None:
        reply = self.reply(job.bot)
        self._still_wanted(job)
        try:
            with reply.following(job.record.id, self.limits_met()):
                said = self.answer(job, job.bot.project(self.repo))
        except UserError:
            job.check()  # A set-up that was stopped has not failed.
            raise
        job.check()
        self._still_wanted(job)
        reply.say(*said, *self.limits_met())

    def abandon(self, job: Running, why: str) -> None:
        self.reply(job.bot).refuse(
            why, "Cancelled." if job.record.cancel else "This could not be run (`error`)."
        )

    def reply(self, bot: Bot) -> CommandReply:
        asked = escape.code(f"{bot.settings.command_prefix} {self.command.verb}")
        footer = f"{asked} on commit {self.target.head}"
        return CommandReply(bot, self.repo, self.target.number, f"{self.comment}:{self.index}", footer)

    def place(self, bot: Bot) -> Place:
        return Place(not self.target.pull, prefix=bot.settings.command_prefix, head=self.target.head)

    def limits_met(self) -> list[str]:
        limits = {name: bounds[-1] for name in self.command.lowered if (bounds := OPTIONS[name].bounds)}
        return [f"`--{name}` was lowered to its limit, {limit:,}." for name, limit in limits.items()]

    def _still_wanted(self, job: Running) -> None:
        pull = self.target.pull
        if pull and (why := out_of_date(current_pull(job.bot, self.repo, pull), self.target.head)):
            raise job.cancel(why)

    def profile(self, project: ProjectSettings, tests: int = 1) -> Profile:
        command, profile = self.command, project.profile(self.command.profile or "default")
        given = {name: getattr(command, name) for name in ("runs", "load", "budget")}
        if command.runs and not command.budget:
            # Whoever names a number of runs wants them all, but not at the cost of the whole day's queue.
            given["budget"] = max(profile.budget or 0, MOST_SECONDS / tests)
        return replace(profile, **{name: value for name, value in given.items() if value is not None})

    def config(
        self, project: ProjectSettings, name: str, base: str | None = None, tests: int = 1
    ) -> TrialConfig:
        target, environment = self.target, environment_named(project, name)
        profile = self.profile(project, tests)
        return TrialConfig(target.head, base, name, environment, profile, target.pull, target.fork)

    def base(self, bot: Bot) -> str | None:
        """A pull request's merge base. On an issue, head is itself the base."""
        reader = bot.repo(self.repo)
        return reader.merge_base(reader.pull(self.target.pull)) if self.target.pull else None

    def implied(self, bot: Bot) -> list[Subject]:
        return implied(bot, self.repo, self.target)

    def subjects(self, job: Running, project: ProjectSettings) -> tuple[list[Subject], str]:
        """The tests to run, each where it is known to fail, and a note if some were left out."""
        known, chosen = self.implied(job.bot), self.command.environment
        if chosen:
            known = list(dict.fromkeys(Subject(chosen, each.test) for each in known))
        usual = chosen or (known[0].environment if known else first_environment(project))
        found = known
        if self.command.tests or not known:
            found = [
                subject
                for test in self._listed(job, self.config(project, usual), known)
                for subject in [each for each in known if each.test == test] or [Subject(usual, test)]
            ]
        if not found:
            here = "no test failed in this pull request, and it changes none"
            why = here if self.target.pull else "this issue is not about one test"
            example = f"{job.bot.settings.command_prefix} {self.command.verb} tests/test_a.py::test_b"
            raise UserError(f"{why}. Name one, as in `{example}`")
        most = USAGE[self.command.verb].most_tests or len(found)
        left = len(found[most:])
        return found[:most], f"{plural(left, 'more test')} went untried: the limit is {most}." if left else ""

    def _listed(self, job: Running, config: TrialConfig, known: Sequence[Subject]) -> list[str]:
        """What a person typed is only looked up. Trials get the runner's own ids."""
        named, base = self.command.tests, None
        if named and set(named) <= {each.test for each in known}:
            return list(named)
        if not named and not (base := self.base(job.bot)):
            return []
        with experiments.open_engine(job, config) as engine:
            if base is None:
                return engine.tests(named)
            mirror = job.bot.mirror(self.repo)
            mirror.fetch(base, config.head)
            paths = mirror.changed_paths(base, config.head)
            return changed_tests(engine, mirror, base, config.head, paths, config.environment.root)

    def ask(
        self,
        job: Running,
        project: ProjectSettings,
        kind: ResultKind,
        subjects: Sequence[Subject],
        base: str | None = None,
    ) -> list[StoredResult]:
        results = []
        for name in dict.fromkeys(each.environment for each in subjects):
            asks = [
                experiments.Ask(kind, self.question(job.bot, each), self.command.until_fail)
                for each in subjects
                if each.environment == name
            ]
            results += experiments.run(job, self.config(project, name, base, len(subjects)), asks)
        return results

    def question(self, bot: Bot, subject: Subject) -> Question:
        return Question(subject.test)

    def shown(self, bot: Bot, results: Sequence[StoredResult]) -> list[str]:
        """Evidence from one environment says nothing of another, so each has its own part."""
        names = dict.fromkeys(each.environment for each in results)
        parts = []
        for name in names:
            own = [each.result for each in results if each.environment == name]
            parts += [f"### {escape.code(name)}"] * (len(names) > 1)
            parts.append(results_markdown(own, self.place(bot), limit=LIMIT // len(names)))
        return parts
