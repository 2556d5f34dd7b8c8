"""Many failures in one run on the default branch are one event, with one issue for the workflow."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from flakebot.ci.cases import CaseState, IssueCase
from flakebot.ci.lifecycle import MAX_RUNS, IssueAction
from flakebot.ci.runs import CiFailure, CiRun
from flakebot.ci.suspects import is_mass, suspects
from flakebot.model.result import Verdict
from flakebot.render import escape
from flakebot.render.markdown import results_markdown
from flakebot.render.place import Place
from flakebot.render.text import clip
from flakebot.server.context import Bot
from flakebot.server.issues.text import REPORT_LIMIT
from flakebot.server.issues.tracker import IssueTracker


def file_mass_failure(tracker: IssueTracker, run: CiRun, failures: Sequence[CiFailure]) -> None:
    reproduced = [each.result for each in failures if each.result and each.result.head.failures]
    if not reproduced:
        return
    with tracker.current():
        old = tracker.case(_key(run))
        if old is None or old.state is CaseState.WAITING:
            step = IssueAction.OPEN
        elif old.state is CaseState.OPEN and run.ended_at >= old.last_seen:
            step = IssueAction.UPDATE
        elif old.state is CaseState.CLOSED and tracker.contains_fix(old, run.sha):
            step = IssueAction.REOPEN
        else:
            return
        case = old or IssueCase(_key(run), run.ended_at, run.ended_at)
        if step is not IssueAction.UPDATE:
            case = replace(case, since_sha=run.base, until_sha=run.sha)
        verdicts = [result.verdict for result in reproduced if isinstance(result.verdict, Verdict)]
        runs = tuple(dict.fromkeys((*case.runs, run.url)))[-MAX_RUNS:]
        case = replace(case, verdict=verdicts[0], sha=run.sha, last_seen=run.ended_at, runs=runs)
        title = f"Many tests fail at once in {escape.title(run.workflow)}"
        report = _report(failures, tracker.place(run.sha, run.base))
        tracker.apply(step, old, case, title, {"report": report, "history": tracker.history(case)})


def close_if_green(bot: Bot, run: CiRun) -> None:
    """For a fault that fails many tests every time, a later green run is proof enough."""
    case = bot.store.cases.get(run.repo, _key(run))
    live = case and case.state in (CaseState.OPEN, CaseState.WAITING) and run.ended_at >= case.last_seen
    # A job that excuses its own failures is green though they go on.
    passed = run.conclusion == "success" and not is_mass(suspects(run), bot.settings.mass_failure)
    if case and live and run.on_default and passed and run.sha != case.sha:
        tracker = IssueTracker(bot, run.repo)
        if tracker.contains_fix(replace(case, fix=case.sha), run.sha):
            tracker.close(
                case.key, run.sha, f"**Closed.** [The workflow passes again]({run.url}) on {run.sha}."
            )


def _key(run: CiRun) -> str:
    return f"mass:{run.workflow}"


def _report(failures: Sequence[CiFailure], place: Place) -> str:
    errors = Counter(each.failure.message.strip().partition("\n")[0] or "no message" for each in failures)
    rows = [(escape.code(clip(error, 200)), f"{count:,}") for error, count in errors.most_common(5)]
    sample = [each.result for each in failures if each.result]
    tests = {each.failure.signature.test for each in failures}
    return (
        f"**{len(tests):,} tests failed in one run.** They get this one issue, and not one each.\n"
        "**Next:** Look for the one cause that they share.\n\n"
        f"{escape.table(('Commonest errors', 'Tests'), rows, 'lr')}\n\n"
        f"### A sample\n\n{results_markdown(sample, place, limit=REPORT_LIMIT)}"
    )
