"""When each repository is looked at. They take turns, so that the forge is never asked in a burst."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from flakebot.settings.bot import BotSettings

# A poll is five or six requests. Beside the hourly limit GitHub allows 900 a minute, 304s included.
SECONDS_FOR_EACH = {"github": 0.5, "gitea": 0.0}


def turns(settings: BotSettings, every: float) -> Iterator[tuple[str, float, datetime]]:
    """Each repository, with its interval and its first turn."""
    now, gap = datetime.now(UTC), SECONDS_FOR_EACH[settings.forge]
    for place, repo in enumerate(settings.repos):
        yield repo, max(every, gap * len(settings.repos)), now + timedelta(seconds=gap * place)
