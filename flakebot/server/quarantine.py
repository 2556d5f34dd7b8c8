"""The repository's quarantine file: reading it at a commit, and proposing a change to it."""

import hashlib
import logging
from collections.abc import Callable

from flakebot.ci.cases import IssueCase
from flakebot.ci.lifecycle import family
from flakebot.forges.errors import TooLarge
from flakebot.model.errors import UserError
from flakebot.model.quarantine import Quarantine, QuarantineEntry
from flakebot.render import escape
from flakebot.render.text import clip, sentence
from flakebot.server.context import Bot
from flakebot.server.proposals import CannotPropose, open_proposal, proposed
from flakebot.server.publisher import Proposal
from flakebot.settings.quarantine import QUARANTINE_FILE, parse_quarantine
from flakebot.settings.quarantine_edits import without

log = logging.getLogger(__name__)


def quarantine_at(bot: Bot, repo: str, commit: str) -> Quarantine:
    """Raises `UserError` if the file is wrong."""
    return parse_quarantine(_content(bot, repo, commit))


def _content(bot: Bot, repo: str, commit: str) -> bytes:
    try:
        return bot.repo(repo).file(QUARANTINE_FILE, commit) or b""
    except TooLarge:
        raise UserError(f"{QUARANTINE_FILE} is too large") from None


def digest(*parts: object) -> str:
    """Names a proposal, in its marker and in its branch."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def propose(
    bot: Bot, repo: str, key: str, branch: str, title: str, body: str, edit: Callable[[bytes], bytes]
) -> int | None:
    """The new pull request's number. None if the default branch's file needs no edit, or in a dry run."""
    base = bot.default_branch(repo)
    start = bot.repo(repo).tip(base)
    content = _content(bot, repo, start)
    if (edited := edit(content)) == content:
        return None
    proposal = Proposal(key, f"flakebot/{branch}", base, start, {QUARANTINE_FILE: edited}, title, body)
    return open_proposal(bot, repo, proposal)


def propose_removal(bot: Bot, repo: str, case: IssueCase, fix: str) -> None:
    """Once for each fix, so that a person who closes the pull request has the last word."""

    def cured(entry: QuarantineEntry) -> bool:
        return any(family(entry.signature).matches(family(each)) for each in case.signatures)

    key = f"unquarantine-{digest(case.key, fix)}"
    try:
        listed = quarantine_at(bot, repo, bot.default_branch(repo)).entries if case.signatures else ()
        tests = list(dict.fromkeys(entry.signature.test for entry in listed if cured(entry)))
        if not tests or proposed(bot, repo, key):
            return
        title = f"Take {escape.title(clip(tests[0], 180))} out of quarantine"
        body = "\n".join(
            [
                f"flakebot has closed #{case.number} as of {fix}, and shows why there. "
                "Once this is merged, every failure of these tests is triaged again:\n",
                *(f"- {escape.code(clip(test, 300))}" for test in tests),
            ]
        )
        propose(bot, repo, key, key, title, body, lambda content: without(content, cured))
    except CannotPropose as error:
        why = escape.prose(sentence(str(error).partition("\n")[0]))
        said = f"**Its quarantine can end.** {why}\n**Next:** Run `flakebot quarantine remove TEST`."
        bot.publisher(repo).comment(case.number or 0, key, said)
    except UserError as error:
        log.warning("%s: %s", repo, error)
