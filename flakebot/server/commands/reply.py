"""A command's one reply, edited from "queued" through progress to the result."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager

from flakebot.model.result import Progress
from flakebot.render import escape
from flakebot.render.text import clip, excerpt, sentence
from flakebot.server.context import Bot
from flakebot.server.ticker import meanwhile

# GitHub allows 500 writes an hour, so edits start soon and grow rarer.
FIRST_EDIT = 5.0
RAREST_EDIT = 120.0


class CommandReply:
    def __init__(self, bot: Bot, repo: str, number: int, key: str, footer: str = "") -> None:
        self._bot, self._repo, self._number, self._key, self._footer = bot, repo, number, key, footer

    def say(self, *parts: str) -> None:
        footer = f"<sub>{self._footer}</sub>" if self._footer else ""
        body = "\n\n".join(filter(None, (*parts, footer)))
        self._bot.publisher(self._repo).comment(self._number, f"command:{self._key}", body)

    def refuse(self, why: str, opening: str = "Nothing was run.") -> None:
        """`why` is untrusted prose. Lines after its first are a log."""
        first, _, log = self._bot.mask(why).partition("\n")
        said = f"**{opening}** {escape.prose(sentence(clip(first, 1000)))}"
        self.say(said, escape.block(excerpt(log)) if log.strip() else "")

    def following(self, job_id: str, notes: Sequence[str] = ()) -> AbstractContextManager[None]:
        """Meanwhile, show the progress that the job's record holds."""
        started = time.monotonic()

        def show() -> float:
            record = self._bot.store.jobs.get(job_id)
            self.say(running(record.progress if record else None), *notes)
            return min(max(FIRST_EDIT, (time.monotonic() - started) / 3), RAREST_EDIT)

        return meanwhile(show, FIRST_EDIT)


def running(progress: Progress | None) -> str:
    if progress is None:
        return "**Running.** Setting up the project."
    done = min(max(progress.done, 0), 1)
    bar = "█" * round(20 * done) + "░" * (20 - round(20 * done))
    return f"**Running.** {so_far(progress)}\n\n`{bar}` {done:.0%}"


def so_far(progress: Progress) -> str:
    said = f"{escape.code(clip(progress.test, 200))}: " if progress.test else ""
    said += escape.prose(clip(progress.step, 200))
    if progress.head.runs:
        said += f", {progress.head} so far"
    if progress.base and progress.base.runs:
        said += f" ({progress.base} without the change)"
    return f"{said}."
