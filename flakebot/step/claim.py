"""The line in the job's log from which a server takes the step's results."""

from collections.abc import Mapping

from flakebot.ci.claims import claim_line, claim_of
from flakebot.model.step import StepReport
from flakebot.settings.masking import Masker
from flakebot.step.job import CiJob
from flakebot.step.origin import origin_of

_SECRET_WORDS = ("TOKEN", "SECRET", "PASSWORD", "PASSWD", "KEY", "CREDENTIAL")


def without_secrets(report: StepReport, environ: Mapping[str, str], token: str = "") -> StepReport:
    """A forge masks a job's secrets in its log, but neither in a comment nor in a packed line."""
    secrets = (value for name, value in environ.items() if any(w in name.upper() for w in _SECRET_WORDS))
    # A test service's password is often a plain word, and masking it would rename tests.
    tests = " ".join(each.failure.signature.test for each in report.failures)
    return Masker([token, *(each for each in secrets if each not in tests)]).within(report)


def log_lines(report: StepReport, job: CiJob, environ: Mapping[str, str]) -> str:
    """To print as it is, after all of the command's output. Empty where no server could read it."""
    origin = origin_of(job, environ)
    if not origin or not origin.run[0] or not report.failures:
        return ""
    line = claim_line(claim_of(without_secrets(report, environ)), origin.run[0])
    return line and f"::group::flakebot's results, packed for a server\n{line}\n::endgroup::\n"
