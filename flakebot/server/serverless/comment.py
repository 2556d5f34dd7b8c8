"""Answering the one comment that started a job."""

import threading
import time
from contextlib import ExitStack
from pathlib import Path

from pydantic import ValidationError

from flakebot.forges.events import Commented
from flakebot.forges.payloads import CommentDelivery
from flakebot.forges.shapes import first_fault
from flakebot.model.errors import UserError
from flakebot.server.commands.grammar import BotCommand, Verb
from flakebot.server.commands.intake import EXPERIMENTS, TakeComment, take_comment
from flakebot.server.commands.reply import CommandReply
from flakebot.server.context import Bot
from flakebot.server.engines import sandbox_for
from flakebot.server.jobs.runner import JobRunner
from flakebot.server.routing import KINDS
from flakebot.server.serverless.recall import recall_issues, recall_runs
from flakebot.signals import on_stop_signal
from flakebot.store.jobs import JobRecord

WORKER = "job"
_LOOK = 0.2
_OWN_RUN = "with no server, each comment is answered by a workflow run of its own"
NEED_A_SERVER = {
    Verb.STATUS: f"{_OWN_RUN}. The repository's Actions page lists them",
    Verb.CANCEL: f"{_OWN_RUN}. Cancel that on the repository's Actions page",
}


class TakeCommentInJob(TakeComment):
    def _obey(self, bot: Bot, index: int, command: BotCommand, reply: CommandReply) -> None:
        if command.verb in NEED_A_SERVER:
            raise UserError(NEED_A_SERVER[command.verb])
        if command.verb in (*EXPERIMENTS, Verb.RUN):
            sandbox_for(bot.settings).check()
        if command.verb is not Verb.HELP:
            recall_issues(bot, self.repo)
            if self.on_pull:
                recall_runs(bot, self.repo, self.number)
        super()._obey(bot, index, command, reply)


def read_event(path: Path) -> Commented | None:
    """None for a comment that was edited or deleted. The runner wrote the file, so it has no signature."""
    try:
        event = CommentDelivery.model_validate_json(path.read_bytes()).event()
    except OSError as error:
        raise UserError(f"cannot read the event in {path}: {error.strerror}") from None
    except ValidationError as error:
        raise UserError(f"{path} is not an issue_comment event: {first_fault(error)}") from None
    return event if isinstance(event, Commented) else None


def answer(bot: Bot, event: Commented) -> list[JobRecord]:
    """Run the comment's jobs, and those that they start, to the end. Empty if it holds no command."""
    (repo,) = bot.settings.repos
    if event.repo.lower() != repo:
        raise UserError(f"the comment is in {event.repo}, and this job in {repo}")
    if not (task := take_comment(bot, repo, event)):
        return []
    # A wrong token is told now. A job in the queue would wait for days for it to be replaced.
    bot.repo(repo).info()
    runner = JobRunner(bot, [*KINDS, TakeCommentInJob], WORKER)
    stopping = threading.Event()
    with ExitStack() as stack:
        stack.enter_context(on_stop_signal(lambda _: stopping.set()))
        stack.enter_context(bot.member.joined(WORKER))
        runner.start()
        stack.callback(runner.stop, 0)
        bot.queue.submit(task)
        while jobs := bot.store.jobs.unfinished():
            if stopping.is_set():  # So that no reply is left saying that it is running.
                bot.queue.cancel([job for job in jobs if not job.cancel], "the workflow run was cancelled")
            time.sleep(_LOOK)
    return bot.store.jobs.recent()[::-1]
