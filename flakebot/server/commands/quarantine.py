"""`quarantine`: open the pull request that lists a failure in the quarantine file."""

from collections.abc import Sequence
from datetime import date, timedelta
from functools import partial, reduce

from flakebot.ci.commit_status import blames
from flakebot.ci.suspects import suspects
from flakebot.model.errors import UserError
from flakebot.model.failure import BUILD, Signature
from flakebot.model.quarantine import DEFAULT_DAYS, QuarantineEntry, covers, today
from flakebot.render import escape
from flakebot.render.text import clip, plural
from flakebot.server.commands.grammar import MOST_TESTS
from flakebot.server.commands.reply import CommandReply
from flakebot.server.context import Bot
from flakebot.server.issues.tracker import IssueTracker
from flakebot.server.proposals import CannotPropose, proposed
from flakebot.server.quarantine import digest, propose
from flakebot.settings.quarantine_edits import with_entry

_NOTHING = "Nothing was quarantined."


def quarantine(
    bot: Bot, repo: str, number: int, on_pull: bool, named: Sequence[str], reply: CommandReply
) -> None:
    """It runs no code, so the rules for forks do not concern it."""
    try:
        signatures = _signatures(bot, repo, number, on_pull, named)
        with bot.store.db.lock(repo, "quarantine"):
            reply.say(_open(bot, repo, number, signatures))
    except CannotPropose as error:
        first, _, log = str(error).partition("\n")
        reply.refuse(f"{first} Or run `flakebot quarantine add TEST` in a checkout.\n{log}", _NOTHING)
    except UserError as error:
        reply.refuse(str(error), _NOTHING)


def _signatures(bot: Bot, repo: str, number: int, on_pull: bool, named: Sequence[str]) -> list[Signature]:
    if on_pull:
        runs = bot.store.runs.on_commit(repo, bot.repo(repo).pull(number).head_sha)
        failed = [each for run in runs for each in suspects(run)]
        here = [each.signature for each in failed if named or not blames(each.first.result)]
    else:
        case = bot.store.cases.by_number(repo, number)
        here = list(case.signatures) if case else []
    filed = [signature for case in bot.store.cases.all(repo) for signature in case.signatures]

    def of(test: str) -> list[Signature]:
        known = ([each for each in place if covers(test, each.test)] for place in (here, filed))
        return next(filter(None, known), [Signature(test)])

    found = list(dict.fromkeys([each for test in named for each in of(test)] or here))
    if not found:
        blamed = ", other than those that this change is blamed for" if on_pull else ""
        raise UserError(f"no failed test is known here{blamed}. Name one")
    if not (found := [each for each in found if each.kind != BUILD]):
        raise UserError("a failure to build or import is never quarantined")
    if len(found) > MOST_TESTS:
        raise UserError(f"that would list {len(found):,} failures, and the limit is {MOST_TESTS}. Name some")
    return found


def _open(bot: Bot, repo: str, number: int, signatures: Sequence[Signature]) -> str:
    key = f"quarantine-{digest(*sorted(signatures, key=str))}"
    earlier = proposed(bot, repo, key)
    if waiting := next((pull for pull in earlier if pull.open), None):
        return f"**#{waiting.number} already proposes this quarantine.** It holds once that is merged."
    until = today() + timedelta(DEFAULT_DAYS)
    entries = [
        bot.mask.within(each) for each in map(partial(_entry, IssueTracker(bot, repo), until), signatures)
    ]
    tests = list(dict.fromkeys(entry.signature.test for entry in entries))
    what = escape.title(clip(tests[0], 180)) if len(tests) == 1 else plural(len(tests), "test")
    opened = propose(
        bot,
        repo,
        key,
        f"{key}-{until}-{len(earlier) + 1}",
        f"Quarantine {what}",
        _body(entries, number),
        lambda content: reduce(with_entry, entries, content),
    )
    if opened is None:
        return f"**Already quarantined** until {until}."
    return f"**#{opened} proposes the quarantine**, until {until}. It holds once that is merged."


def _entry(tracker: IssueTracker, until: date, signature: Signature) -> QuarantineEntry:
    case = tracker.filed(signature)
    owners = tracker.owners(tracker.path(case) if case else signature.test.partition("::")[0])
    return QuarantineEntry(signature, until, case.number if case else None, " ".join(owners))


def _body(entries: Sequence[QuarantineEntry], number: int) -> str:
    rows = [
        (
            escape.code(clip(entry.signature.test, 300)),
            "Any: flakebot has not seen it fail, so check the id"
            if entry.signature.blank
            else escape.prose(clip(entry.signature.in_words, 300)),
            f"#{entry.issue}" if entry.issue else "",
            escape.code(entry.owner) if entry.owner else "",
        )
        for entry in entries
    ]
    return (
        f"Asked for in #{number}. These tests will still run. Until {entries[0].until}, the listed failure "
        "passes without a triage if a retry passes. Failing every time, or in another way, is triaged.\n\n"
        + escape.table(("Test", "Failure", "Issue", "Owner"), rows)
    )
