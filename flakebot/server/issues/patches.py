"""Proven patches as pull requests: one for each issue, which a person merges or closes for good."""

from flakebot.ci.cases import IssueCase
from flakebot.model.errors import UserError
from flakebot.render import escape
from flakebot.render.markdown import result_markdown
from flakebot.render.text import clip
from flakebot.server.context import Bot
from flakebot.server.proposals import open_proposal, proposed
from flakebot.server.publisher import Proposal
from flakebot.store.results import StoredResult

KEY = "fix-"


def why_not(bot: Bot, repo: str, issue: int, case: IssueCase | None) -> str:
    """Markdown. On the default branch head is its own base, so only the issue knows of a regression."""
    if case and case.verdict.blames:
        return f"**No patch.** This is a `{case.verdict}`, and a patch to the test would only hide it."
    for pull in proposed(bot, repo, f"{KEY}{issue}"):
        if pull.open:
            return f"**#{pull.number} already proposes a patch.**"
        return f"**#{pull.number} proposed a patch, and is closed.** flakebot opens only one for an issue."
    return ""


def propose_patch(
    bot: Bot, repo: str, issue: int, case: IssueCase | None, stored: StoredResult
) -> int | None:
    """The new pull request's number. None with no patch, or in a dry run. Raises `UserError`."""
    result, reader = stored.result, bot.repo(repo)
    if not result.repair or not (patch := result.repair.patch):
        return None
    for change in patch.changes:
        # What is stored is masked, so a file that holds a secret comes back changed.
        if reader.file(change.path, stored.head) != change.before.encode(change.encoding, "replace"):
            raise UserError(f"{change.path} is not, in the repository, the file that the patch was proven on")
    # A patch for one of an issue's tests must not close it for the others.
    link = "Fixes" if case and set(case.tests) == {result.test} else "For"
    shown = result_markdown(result, bot.place(stored.head, on_default_branch=True))
    proposal = Proposal(
        f"{KEY}{issue}",
        f"flakebot/{KEY}{issue}-{stored.head[:8]}",
        bot.default_branch(repo),
        stored.head,
        {change.path: change.after.encode(change.encoding) for change in patch.changes},
        escape.title(clip(patch.summary.replace("`", ""), 180)),
        f"{link} #{issue}. Proven on {stored.head}.\n\n{shown}",
    )
    with bot.store.db.lock(repo, proposal.key):
        return None if why_not(bot, repo, issue, case) else open_proposal(bot, repo, proposal)
