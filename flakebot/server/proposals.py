"""Pull requests that the bot opens. It never merges or reopens one."""

from flakebot.forges.errors import Refused
from flakebot.forges.values import Issue, Kind
from flakebot.model.errors import UserError
from flakebot.server import markers
from flakebot.server.context import Bot
from flakebot.server.publisher import Proposal

_RIGHTS: dict[Kind, str] = {
    "github": "write access to Contents and Pull requests",
    "gitea": "write access to the code, and the scope `write:repository`",
}


class CannotPropose(UserError):
    """The forge would not take the branch or the pull request."""


def proposed(bot: Bot, repo: str, key: str) -> list[Issue]:
    """The bot's pull requests for `key`, open or not, oldest first."""
    return [pull for pull in bot.repo(repo).own_pulls() if markers.comment_marker(key) in pull.body]


def open_proposal(bot: Bot, repo: str, proposal: Proposal) -> int | None:
    """The new pull request's number. None in a dry run."""
    try:
        return bot.publisher(repo).propose(proposal)
    except Refused as error:
        needs = f" flakebot needs {_RIGHTS[bot.forge.kind]}." if error.status in (403, 404) else ""
        raise CannotPropose(f"the forge refused a branch or a pull request.{needs}\n{error}") from None
