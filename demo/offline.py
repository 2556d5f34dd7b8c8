"""The same experiments and the same words, with no forge."""

import sys
from datetime import UTC, datetime
from pathlib import Path

from demo.ci import RedRun
from flakebot.api import open_engine
from flakebot.ci.cases import IssueCase
from flakebot.model.profile import Profile
from flakebot.render.place import Place
from flakebot.runners.protocol import Checkout
from flakebot.runners.reading import parse_junit, resolve
from flakebot.server.issues import text


def unfiled_issue(project: Path, files: dict[str, str], run: RedRun) -> tuple[str, str]:
    """The issue's title and body."""
    with run.junit.open("rb") as junit:
        question = resolve(parse_junit(junit, run.junit.name), files).failures[0].question()
    (scratch := project.parent / "scratch").mkdir()
    with open_engine(Checkout(project, scratch, python=sys.executable), None, Profile()) as engine:
        result = engine.triage(question)
    if result.failure is None or result.verdict is None:
        sys.exit(f"The failure was not reproduced: {result.reason}")
    now = datetime.now(UTC)
    case = IssueCase("demo", now, now, (result.failure.signature,), verdict=result.verdict)
    return text.title(case), text.report(result, Place(on_default_branch=True))
