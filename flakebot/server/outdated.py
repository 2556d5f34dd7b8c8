"""Marking the comments on a pull request that a push has overtaken."""

import logging
import re

from flakebot.forges.errors import Refused
from flakebot.forges.values import Pull
from flakebot.server.ci.comment import KEY
from flakebot.server.context import Bot
from flakebot.server.issues.fixes import claimed_issues

log = logging.getLogger(__name__)

_FOOTER = re.compile(r"^<sub>For (?:#\d+, on )?commit (\w+)", re.MULTILINE)
_NOTICE = re.compile(r"\A> \*\*Out of date\.\*\* .*\s*")


def marked(body: str, head: str) -> str:
    """The comment as it should read while `head` is the pull request's newest commit."""
    body = _NOTICE.sub("", body)
    about = _FOOTER.findall(body)
    if not about or head in about:
        return body
    return f"> **Out of date.** This is about commit {about[-1]}. The newest has no result yet.\n\n{body}"


def mark_outdated(bot: Bot, repo: str, pull: Pull) -> None:
    def revised(body: str) -> str:
        if marked(body, pull.head_sha) == body:
            return body
        # The comment may be about a still newer push.
        return marked(body, bot.repo(repo).pull(pull.number).head_sha)

    proofs = (f"verify:{issue}" for issue in claimed_issues(f"{pull.title}\n{pull.body}", repo))
    try:
        for key in (KEY, *proofs):
            bot.publisher(repo).amend(pull.number, key, revised)
    except Refused as error:  # A locked conversation must not cost the status.
        log.warning("%s: %s", repo, error)
