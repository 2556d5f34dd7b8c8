"""Taking a comment's commands: who may ask, how often, and what happens at once."""

from contextlib import suppress
from datetime import datetime
from typing import ClassVar

from flakebot.ci.environments import environment_named
from flakebot.forges.errors import Refused, RetryLater, Unsupported
from flakebot.forges.events import Commented
from flakebot.forges.values import Reaction
from flakebot.model.errors import UserError
from flakebot.render import escape
from flakebot.server.commands import status
from flakebot.server.commands.allowance import admit
from flakebot.server.commands.bisect import Bisect
from flakebot.server.commands.diverge import Diverge
from flakebot.server.commands.experiment import Experiment
from flakebot.server.commands.fix import Fix
from flakebot.server.commands.grammar import MOST_COMMANDS, BotCommand, Verb
from flakebot.server.commands.lines import command_lines
from flakebot.server.commands.mistakes import Mistake
from flakebot.server.commands.parser import parse
from flakebot.server.commands.quarantine import quarantine
from flakebot.server.commands.reply import CommandReply
from flakebot.server.commands.rerun import RerunTests, rerun_jobs
from flakebot.server.commands.soak import Soak
from flakebot.server.commands.target import Target, approve
from flakebot.server.commands.triage import Triage
from flakebot.server.commands.verify import Verify
from flakebot.server.context import Bot
from flakebot.server.jobs.task import Running, Task
from flakebot.server.queue.ticket import Ticket

EXPERIMENTS: dict[Verb, type[Experiment]] = {
    Verb.SOAK: Soak,
    Verb.TRIAGE: Triage,
    Verb.FIX: Fix,
    Verb.VERIFY: Verify,
    Verb.DIVERGE: Diverge,
    Verb.BISECT: Bisect,
}


def take_comment(bot: Bot, repo: str, event: Commented) -> "TakeComment | None":
    comment = event.comment
    lines = [] if comment.edited else command_lines(comment.body, bot.settings.command_prefix)
    if not lines:
        return None
    task = TakeComment(
        repo=repo,
        comment=comment.id,
        number=comment.number,
        on_pull=comment.on_pull,
        author=comment.author,
        at=comment.created_at,
        can_write=event.can_write,
        lines=tuple(map(bot.mask, lines[: MOST_COMMANDS + 1])),
    )
    # Gitea's delivery knows of rights that its API keeps from the poll, which may have come first.
    polled = bot.store.jobs.get(task.id) if event.can_write else None
    if polled and polled.arguments["can_write"] is None:
        return task.model_copy(update={"appeals": polled.id})
    return task


class TakeComment(Task):
    kind: ClassVar[str] = status.INTAKE
    comment: int
    number: int
    on_pull: bool
    author: str
    at: datetime
    can_write: bool | None
    lines: tuple[str, ...]
    appeals: str = ""
    """The job that took this comment from a poll. This one acts only if that one refused its author."""

    def ticket(self) -> Ticket:
        key = f"{self.comment}:appeal" if self.appeals else str(self.comment)
        return Ticket(key, f"Read a command in #{self.number}", priority=1, number=self.number)

    def run(self, job: Running) -> None:
        bot = job.bot
        if self.author.lower() == bot.forge.me().login.lower():
            return
        if self.appeals and not self._was_refused(bot):
            return
        if not (bot.repo(self.repo).can_write(self.author) if self.can_write is None else self.can_write):
            bot.store.notes.set(self.repo, f"job:{self.id}:refused", True)
            # One notice for a whole conversation, or anyone could make the bot flood it.
            said = "**Only people with write access can command flakebot.** Ask a maintainer to repeat it."
            CommandReply(bot, self.repo, self.number, "refused").say(said)
            return
        if len(self.lines) > MOST_COMMANDS:
            self._react(bot, "confused")
            self._reply(bot, 0).refuse(f"a comment may hold at most {MOST_COMMANDS} commands")
            return
        for index, line in enumerate(self.lines):
            self._take(bot, index, line)

    def abandon(self, job: Running, why: str) -> None:
        self._reply(job.bot, 0).refuse(why, "The command failed (`error`).")

    def _was_refused(self, bot: Bot) -> bool:
        if any(other.id == self.appeals for other in bot.store.jobs.unfinished(self.repo, self.number)):
            raise RetryLater("the poll's copy of this comment is still being read", after=1)
        return bool(bot.store.notes.get(self.repo, f"job:{self.appeals}:refused"))

    def _take(self, bot: Bot, index: int, line: str) -> None:
        reply = self._reply(bot, index)
        try:
            command = parse(line)
        except Mistake as mistake:
            if self._allowed(bot, index):
                self._react(bot, "confused")
                reply.refuse(str(mistake))
            return
        if command.verb is Verb.CANCEL or self._allowed(bot, index):
            self._react(bot, "eyes")
            try:
                self._obey(bot, index, command, reply)
            except UserError as error:
                reply.refuse(str(error))

    def _obey(self, bot: Bot, index: int, command: BotCommand, reply: CommandReply) -> None:
        if command.verb is Verb.HELP:
            reply.say(*status.help_text(bot.settings.command_prefix))
        elif command.verb is Verb.CANCEL:
            self._wait_for_earlier_comments(bot)
            reply.say(status.cancel(bot, self.repo, self.number, self.comment, self.author))
        elif command.verb is Verb.QUARANTINE:
            quarantine(bot, self.repo, self.number, self.on_pull, command.tests, reply)
        elif command.verb is Verb.STATUS:
            head = bot.repo(self.repo).pull(self.number).head_sha if self.on_pull else ""
            here = Target(self.number, head, self.number if self.on_pull else None)
            reply.say(*status.status(bot, self.repo, here, command.tests))
        else:
            self._start(bot, index, command, reply)

    def _start(self, bot: Bot, index: int, command: BotCommand, reply: CommandReply) -> None:
        target = approve(bot, self.repo, self.number, self.on_pull, command.commit, self.at)
        asked = {"repo": self.repo, "comment": self.comment, "index": index, "command": command}
        asked |= {"target": target}
        if command.verb is Verb.RUN:
            try:
                reply.say(rerun_jobs(bot, self.repo, target, f"{self.comment}:{index}"))
                return
            except (Unsupported, Refused) as error:
                task: Experiment = RerunTests.model_validate(asked | {"why": bot.mask(str(error))})
        else:
            task = EXPERIMENTS[command.verb].model_validate(asked)
        if bot.store.jobs.get(task.id):  # This job is being repeated, and that one may have answered.
            return
        # A wrong name is told now, and not after an hour in the queue.
        project = bot.project(self.repo)
        task.profile(project)
        if command.environment:
            environment_named(project, command.environment)
        stop = escape.code(f"{bot.settings.command_prefix} cancel")
        task.reply(bot).say(
            f"**Queued.** This comment will show the progress. {stop} stops it.", *task.limits_met()
        )
        bot.queue.submit(task)

    def _allowed(self, bot: Bot, index: int) -> bool:
        note, limit = f"commands:{self.author.lower()}", bot.settings.commands_per_hour
        with bot.store.db.lock(self.repo, "commands"):
            taken = bot.store.notes.get(self.repo, note) or {}
            if now := admit(taken, f"{self.comment}:{index}", self.at.timestamp(), limit):
                bot.store.notes.set(self.repo, note, now)
                return True
        self._react(bot, "-1")
        why = f"`{self.author}` has reached the limit of {limit} commands an hour. Repeat it later"
        CommandReply(bot, self.repo, self.number, f"limit:{int(max(taken.values()))}").refuse(why)
        return False

    def _wait_for_earlier_comments(self, bot: Bot) -> None:
        for other in bot.store.jobs.unfinished(self.repo, self.number):
            if other.kind == self.kind and other.arguments["comment"] < self.comment:
                raise RetryLater("an earlier command is still being read", after=1)

    def _react(self, bot: Bot, reaction: Reaction) -> None:
        with suppress(
            Refused
        ):  # An operator may have switched this reaction off, and the reply matters more.
            bot.publisher(self.repo).react(self.comment, reaction)

    def _reply(self, bot: Bot, index: int) -> CommandReply:
        return CommandReply(bot, self.repo, self.number, f"{self.comment}:{index}")


KINDS: list[type[Task]] = [TakeComment, RerunTests, *EXPERIMENTS.values()]
