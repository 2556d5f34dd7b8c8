"""The whole step. A green run imports almost nothing, and whatever goes wrong here, the command decides."""

import itertools
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from flakebot.model.errors import UserError
from flakebot.step.command import CommandRun, run_command
from flakebot.step.job import ci_job

if TYPE_CHECKING:
    from flakebot.model.step import StepReport

TOKEN = "FLAKEBOT_TOKEN"


@dataclass(frozen=True, slots=True)
class StepOptions:
    base: str | None = None
    budget: float | None = None
    timeout: float | None = None
    seed: int | None = None
    time_limit: float = 600.0
    """Seconds for all the triage. The command's own runs do not count."""
    report: Path | None = None
    junit: Path | None = None


def run(command: Sequence[str], options: StepOptions) -> int:
    """Returns the step's exit status."""
    token = os.environ.pop(TOKEN, "")  # Neither the command nor a trial gets it.
    with ExitStack() as stack:
        folder = None
        with suppress(OSError):
            made = tempfile.TemporaryDirectory(prefix="flakebot-run-", ignore_cleanup_errors=True)
            folder = Path(stack.enter_context(made))
        first = run_command(command, folder and folder / "0", {})
        with _at_worst("the exit status is the command's own"):
            if first.status and first.folder and not first.cancelled:
                return first.status if _red(first, options, token).blocks else 0
            _unexamined(first, options, token)
        return first.status


def say(text: str) -> None:
    from flakebot.render.text import one_line

    print(f"flakebot: {one_line(text)}", file=sys.stderr, flush=True)


def _unexamined(first: CommandRun, options: StepOptions, token: str) -> None:
    if options.report or options.junit:
        from flakebot.model.step import StepReport
        from flakebot.step.outputs import tests_of, write_files

        tests = tests_of(first) if options.junit else ()
        write_files(StepReport(first.command, first.status), tests, options.report, options.junit)
    if token and not first.status:
        from flakebot.step.green import after_green

        after_green(ci_job(os.environ), token, say)


def _red(first: CommandRun, options: StepOptions, token: str) -> "StepReport":
    from flakebot.step.outputs import show, write_files
    from flakebot.step.settle import settle
    from flakebot.step.triage import open_triager

    assert first.folder
    folder, job, numbers = first.folder.parent, ci_job(os.environ), itertools.count(1)
    overrides = {"budget": options.budget, "timeout": options.timeout, "seed": options.seed}
    with open_triager(
        job, folder / "git", token, options.base, overrides, options.time_limit, say
    ) as triager:
        report, outcomes = settle(
            first,
            triager,
            lambda command, excused: run_command(command, folder / str(next(numbers)), excused),
        )
        tests = list(outcomes.tests()) if options.junit else []
    show(report, job)
    write_files(report, tests, options.report, options.junit)
    with _at_worst("the forge was not told"):
        from flakebot.step.claim import log_lines

        print(log_lines(report, job, {**os.environ, TOKEN: token}), end="", flush=True)
        if token:
            from flakebot.step.publish import publish

            publish(report, job, token, triager.settings, say)
    return report


@contextmanager
def _at_worst(consequence: str) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        say(f"{error}; {consequence}")
    except Exception:
        traceback.print_exc()
        say(f"that is a fault in flakebot; {consequence}")
