"""What `flakebot run` found, as a line in the job's log, and what the bot makes of it.

It is the job's own word. So it names its run, and never makes up for a job that is red.

A server downloads a green job's log only if the run has the status `flakebot/run`, or an artifact whose name
begins with `flakebot-report`. A fork's line is shown on its pull request, files no issue, and stays out of
the default branch's history.
"""

import base64
import json
import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pydantic import TypeAdapter

from flakebot.ci.commit_status import ONE_OF_MANY
from flakebot.ci.runs import CiFailure, CiJob
from flakebot.model.failure import Failure
from flakebot.model.result import Result, Verdict
from flakebot.model.step import StepReport
from flakebot.render.text import clip

STATUS = "flakebot/run"
"""Begins the status by which a green job says that its log is worth reading."""
LEFT_UNTRIED = "the job itself had no time for it"

# Gitea cuts a line at 65,536 characters.
MAX_LINE = 60_000
MAX_JSON = 4 * 1024**2
MAX_FAILURES = 1000

_LINE = re.compile(rb"(?:\S{1,40}Z )?flakebot-report v1 (\d{1,18}) ([A-Za-z0-9+/=]{1,%d})\r?\n?" % MAX_LINE)


@dataclass(frozen=True, slots=True)
class Claim:
    failures: tuple[tuple[Failure, Result | None], ...]
    blocks: bool
    gaps: tuple[str, ...] = ()


_CLAIM = TypeAdapter(Claim)


def claim_of(report: StepReport) -> Claim:
    """Whole enough for an issue. Past the limit, it keeps the failures that were tried."""
    ranked = sorted(report.failures, key=lambda each: each.result is None)[:MAX_FAILURES]
    failures = ((replace(e.failure, message=clip(e.failure.message, 2000)), e.result) for e in ranked)
    return Claim(tuple(failures), report.blocks, tuple(gap.missing for gap in report.gaps))


def claim_line(claim: Claim, run_id: int) -> str:
    """Empty if it does not fit. The bot then runs trials of its own."""
    # The json module keeps infinite errors and bounds, where pydantic's writer would put null.
    document = json.dumps(_CLAIM.dump_python(claim)).encode()
    packed = base64.b64encode(zlib.compress(document, 9)).decode()
    fits = len(packed) <= MAX_LINE and len(document) <= MAX_JSON
    return f"flakebot-report v1 {run_id} {packed}" if fits else ""


def read_claim(lines: Iterable[bytes], run_id: int) -> Claim | None:
    """The last one, since flakebot writes after the tests have ended."""
    packed = b""
    for line in lines:
        if (found := _LINE.fullmatch(line)) and int(found[1]) == run_id:
            packed = found[2]
    try:
        document = zlib.decompressobj().decompress(base64.b64decode(packed), MAX_JSON)
        claim = _CLAIM.validate_python(json.loads(document))
    except (ValueError, zlib.error, RecursionError):
        return None
    sound = all(_is_about(result, failure) for failure, result in claim.failures if result)
    return claim if sound and 0 < len(claim.failures) <= MAX_FAILURES else None


def _is_about(result: Result, failure: Failure) -> bool:
    counts = filter(None, (result.head, result.base, result.as_ci))
    return (
        result.test == failure.signature.test
        and isinstance(result.verdict, Verdict)
        and all(0 <= each.failures <= each.runs < 2**31 for each in counts)
    )


def with_claim(job: CiJob, claim: Claim) -> CiJob:
    """The job as its log and reports show it, with the claim's failures in place of theirs.

    Failures that the step excused did not turn the job red, so whatever did is left unexplained.
    """
    untried = ONE_OF_MANY if sum(not result for _, result in claim.failures) > 5 else LEFT_UNTRIED
    passed = not claim.blocks or not job.failed
    claimed = [
        CiFailure(failure, retried=passed, untried="" if result else untried, result=result)
        for failure, result in claim.failures
    ]
    named = {each.failure.signature.test for each in claimed}
    others = [each for each in job.failures if each.failure.signature.test not in named]
    gaps = tuple(clip(gap, 400) for gap in claim.gaps[:20])
    if not gaps and all(result and not result.blocks for _, result in claim.failures):
        gaps = ("The job failed, though `flakebot run` excused the failures that it saw.",)
    return replace(
        job,
        failures=(*claimed, *others),
        unrun=gaps if job.failed else (),
        # The log shows the first run of the command, and the step has run what that one left out.
        cut_short=job.cut_short if others or job.conclusion == "timed_out" else "",
    )
