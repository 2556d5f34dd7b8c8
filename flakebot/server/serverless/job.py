"""The bot in a job that holds a write token and runs a repository's code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from flakebot.model.errors import UserError
from flakebot.server.context import Bot
from flakebot.server.oneoff import one_off_bot


@contextmanager
def job_bot() -> Iterator[Bot]:
    if not (token := os.environ.get("FLAKEBOT_TOKEN", "").strip()):
        raise UserError("FLAKEBOT_TOKEN is not set. Give it the job's token, as the action does")
    with one_off_bot(os.environ, token) as bot:
        if bot.settings.sandbox == "none":
            raise UserError(
                "FLAKEBOT_SANDBOX=none would show tests the job's token. Unset it, and install bubblewrap"
            )
        yield bot
