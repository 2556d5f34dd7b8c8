"""The words and labels of an issue."""

from collections.abc import Sequence
from datetime import UTC, datetime

from flakebot.ci.cases import IssueCase
from flakebot.forges.values import Label
from flakebot.model.quarantine import QuarantineEntry
from flakebot.model.result import Result, Verdict
from flakebot.model.trial import Tally
from flakebot.render import escape
from flakebot.render.markdown import result_markdown
from flakebot.render.place import Place
from flakebot.render.text import clip, plural
from flakebot.stats.intervals import percent

# Leaves room in the body for the history, the marker, and what people add.
REPORT_LIMIT = 25_000

_TITLES = {
    Verdict.FLAKE: "Flaky test",
    Verdict.NEW_FLAKE: "Newly flaky test",
    Verdict.REGRESSION: "Regression",
    Verdict.BROKEN: "Broken test",
    # It gets an issue only once CI has both failed and passed on one commit.
    Verdict.NOT_REPRODUCED: "Intermittent failure",
}
_COLOURS = {Verdict.REGRESSION: "d73a4a", Verdict.BROKEN: "d73a4a", Verdict.NEW_FLAKE: "e99695"}


def title(case: IssueCase) -> str:
    test = case.tests[0]
    # The name is at the end of an id, and people search for the name.
    shown = test if len(test) <= 200 else clip(test.partition("[")[0][-180:], 200)
    return f"{_TITLES.get(case.verdict, 'Failing test')}: {escape.title(shown)}"


def labels(case: IssueCase) -> list[Label]:
    verdict = Label(case.verdict, _COLOURS.get(case.verdict, "fbca04"), "flakebot's verdict")
    causes = (Label(f"cause:{cause}", "c5def5", "The cause that flakebot found") for cause in case.causes)
    return [verdict, *causes]


def report(result: Result, place: Place) -> str:
    return result_markdown(result, place, limit=REPORT_LIMIT)


def history(
    case: IssueCase,
    *,
    in_ci: Tally,
    in_soak: Tally,
    let_through: Sequence[QuarantineEntry] = (),
    owners: Sequence[str],
    mention: bool,
    home: str,
) -> str:
    """`home` is the repository's web address. `let_through` has an entry for each time, the latest first."""
    span = ""
    if case.since_sha and case.until_sha:
        compare = f"{home}/compare/{case.since_sha}...{case.until_sha}"
        span = f"[`{case.since_sha[:10]}..{case.until_sha[:10]}`]({compare})"
    rows = {
        "First seen": day(case.first_seen),
        "Last seen": day(case.last_seen),
        "Came in with": span,
        "In CI, on the default branch": _rate(in_ci),
        "In the latest soak": _rate(in_soak),
        "Let through by quarantine, not by evidence": _let_through(let_through),
        "Tests": _names(case.tests) if len(case.tests) > 1 else "",
        "Environments": _names(case.environments),
        "Pull requests it blocked": ", ".join(f"#{number}" for number in case.pulls),
        "Latest CI runs": ", ".join(f"[{url.rpartition('/')[2]}]({url})" for url in reversed(case.runs)),
        "Owners": " ".join(owners) if mention else _names(owners),
    }
    return escape.table(("History", ""), [row for row in rows.items() if row[1]])


def day(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _rate(tally: Tally) -> str:
    return f"{tally} ({percent(tally.rate)})" if tally.runs else ""


def _let_through(entries: Sequence[QuarantineEntry]) -> str:
    return (
        f"{plural(len(entries), 'failure')} lately, with the end date {entries[0].until}" if entries else ""
    )


def _names(untrusted: Sequence[str]) -> str:
    return ", ".join(escape.code(clip(name, 200)) for name in untrusted[:20])
