"""The labels that the bot may put on an issue."""

from datetime import UTC, datetime

from flakebot.ci.cases import IssueCase
from flakebot.forges.values import Label
from flakebot.model.result import Cause, Verdict
from flakebot.server.issues.text import labels
from flakebot.server.publisher import OWN_LABEL

ISSUE_VERDICTS = (Verdict.FLAKE, Verdict.NEW_FLAKE, Verdict.REGRESSION, Verdict.BROKEN)


def every_label() -> list[Label]:
    now = datetime.now(UTC)
    causes = tuple(cause for cause in Cause if cause is not Cause.INFRASTRUCTURE)
    cases = (IssueCase("", now, now, verdict=verdict, causes=causes) for verdict in ISSUE_VERDICTS)
    return [OWN_LABEL, *dict.fromkeys(label for case in cases for label in labels(case))]
