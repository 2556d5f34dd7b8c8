"""The words of a pull request's one triage comment, and of the check run."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from flakebot.ci.cases import CaseState, IssueCase
from flakebot.ci.commit_status import FORK, ONE_OF_MANY, CommitStatus, blames
from flakebot.ci.runs import CiFailure, CiJob
from flakebot.ci.sections import ALL_CLEAR
from flakebot.model.failure import Signature
from flakebot.model.result import Verdict
from flakebot.render import escape
from flakebot.render.markdown import results_markdown
from flakebot.render.place import Place
from flakebot.render.text import clip, plural

Known = Callable[[Signature], IssueCase | None]

KEY = "triage"

_MOST_LISTED = 20
_RESULTS_LIMIT = 40_000


def triage_comment(
    status: CommitStatus, sha: str, known: Known, prefix: str, *, on_default: bool = False
) -> str:
    remarks = known_as(status.judged, known)
    gaps = list(_gaps(status, known, prefix))
    # A commit of the default branch has only a check run, which takes no comments.
    place = Place(on_default, in_ci=True, prefix="" if on_default else prefix, head=sha)
    results = status.results
    verdicts = [results_markdown(results, place, remarks=remarks, limit=_RESULTS_LIMIT)] if results else []
    # "This change is not at fault" must not be the first line while something else still blocks it.
    blamed = any(result.blocks for result in status.results)
    parts = [*verdicts, *gaps] if blamed else [*gaps, *verdicts]
    return "\n\n".join([*(parts or [ALL_CLEAR]), f"<sub>For commit {sha}</sub>"])


def known_as(judged: Sequence[tuple[CiJob, CiFailure]], known: Known) -> dict[str, str]:
    """A remark stands under each of a test's results, so it must hold for all of them."""
    said = defaultdict(set)
    for job, each in judged:
        said[each.failure.signature.test].add("" if blames(each.result) else _match(job, each, known))
    return {test: remarks.pop() for test, remarks in said.items() if len(remarks) == 1}


def _gaps(status: CommitStatus, known: Known, prefix: str) -> Iterator[str]:
    if status.rerun_in_vain:
        yield "**An earlier run of this commit failed.** A later run does not undo that."
    if status.asks_for_rerun:
        listed = (f"- {escape.prose(clip(what, 400))}" for what in status.unrun[:_MOST_LISTED])
        yield "\n".join(["**The failure left part of CI untested.**", *listed])
        yield "**Next:** Rerun CI. Until all of it has run and passed, the status stays red."
    for gap in status.flaws[:5]:
        yield f"{escape.prose(clip(gap.missing, 400))}\n**Next:** {escape.prose(gap.remedy)}"
    for job in status.infrastructure[:5]:
        yield (
            f"**{_name(job.name)} died of `infrastructure`** (`error`).\n"
            f"**Next:** Rerun it. Its log says {_name(job.infrastructure)}"
        )
    for job, why in status.cut_short[:5]:
        yield (
            f"**Some tests in {_name(job.name)} never ran, or left no result:** "
            f"{escape.prose(clip(why, 300))}.\n"
            "**Next:** Rerun CI. Until they have run, the status stays red."
        )
    if status.unexplained:
        names = ", ".join(_name(job.name) for job in status.unexplained[:_MOST_LISTED])
        yield f"**{names} failed with no failing test that flakebot could find.**\n**Next:** Read the log."
    for why in dict.fromkeys(each.untried for _, each in status.untried):
        failures = [(job, each) for job, each in status.untried if each.untried == why]
        yield _untried(why, len(failures), prefix)
        lines = [
            f"- {_name(each.failure.signature.test)} {_match(job, each, known)}".rstrip()
            for job, each in failures[:_MOST_LISTED]
        ]
        more = len(failures) - len(lines)
        yield "\n".join([*lines, f"- …and {more:,} more"] if more else lines)


def _untried(why: str, count: int, prefix: str) -> str:
    if why == FORK:
        return (
            f"**{plural(count, 'test')} failed, and a fork's code is not run unasked.**\n"
            f"**Next:** A maintainer who has read the change can comment {escape.code(f'{prefix} triage')}."
        )
    if why == ONE_OF_MANY:
        return (
            f"**Many tests failed at once, so only a sample was tried.** These {count:,} were not.\n"
            "**Next:** Look for one cause that they share."
        )
    return (
        f"**{plural(count, 'failure')} went untried:** {escape.prose(why)}.\n"
        f"**Next:** Comment {escape.code(f'{prefix} triage')}."
    )


def _match(job: CiJob, failure: CiFailure, known: Known) -> str:
    case = known(failure.failure.signature)
    if not case or not case.number or not job.environment:
        return ""
    if job.environment not in case.environments:
        return f"#{case.number} has this failure under {', '.join(map(_name, case.environments[:5]))}."
    if case.state in (CaseState.CLOSED, CaseState.DELETED):
        return f"Matches #{case.number}, which is closed; this branch may lack its fix."
    return f"Matches known {'flake' if case.verdict is Verdict.FLAKE else 'failure'} #{case.number}."


def _name(untrusted: str) -> str:
    return escape.code(clip(untrusted, 300))
