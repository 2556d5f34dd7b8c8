"""Any command, judged by its exit status or by the JUnit file that it writes."""

import io
import os
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from flakebot.model.ambient import PreloadedClock
from flakebot.model.condition import Condition, Threads
from flakebot.model.errors import CannotRun
from flakebot.model.failure import BUILD, CRASH, HANG, Failure, Signature
from flakebot.model.profile import Profile
from flakebot.model.trial import Order, Outcome, Seeds, Trial
from flakebot.reports.report import Report
from flakebot.reports.sites import locate
from flakebot.runners import shell
from flakebot.runners.command.expected import shown_by
from flakebot.runners.command.variables import PATTERN, SEED, TEST, THREADS
from flakebot.runners.programs.builds import LIMIT
from flakebot.runners.programs.runner import ProgramRunner
from flakebot.runners.programs.session import Program, ProgramResult, ShellSession
from flakebot.runners.programs.worker import TrialSetting, failed, make_folder
from flakebot.runners.protocol import Checkout, Recipe, Shell
from flakebot.runners.reading import parse_junit

THREAD_COUNTS = (1, 4, 16)
MAX_REPORT = 64 * 2**20
KEPT_OUTPUT = 3000


class CommandRunner(ProgramRunner):
    name = "command"
    instruments = frozenset({PreloadedClock.instrument})
    seeded = True

    def __init__(self, checkout: Checkout, profile: Profile) -> None:
        if not checkout.command:
            raise CannotRun("the command runner needs a command; set `command` in .flakebot.toml")
        super().__init__(checkout, profile)
        self._command = " ".join([checkout.command.strip(), *map(shlex.quote, profile.args)])

    def tests(self, selection: Sequence[str]) -> list[str]:
        wanted = [name.strip() for name in selection if name.strip() != "."]
        if not self._checkout.junit:
            return wanted or [self._whole]
        with self._builds.without_deadline() as session:
            report = self._builds.get("tests", self._list, session)
        if report is None:
            return wanted or [self._whole]  # Trials will say why there is no report.
        known = list(dict.fromkeys(case.test for case in report.cases))
        if missing := [name for name in wanted if name not in (*known, self._whole)]:
            raise CannotRun(
                f"{self._checkout.junit} has no test {missing[0]}; it has {', '.join(known[:5]) or 'none'}"
            )
        return wanted or known

    def amplifiers(self, condition: Condition) -> list[Condition]:
        counts = THREAD_COUNTS if THREADS in self._command else ()
        return [condition.plus(Threads(count)) for count in counts if count != condition.threads]

    def repro(self, recipe: Recipe) -> str | None:
        env = {name: value for name, value in self._variables(recipe.test, recipe.condition).items() if value}
        env = {**self._profile.env, **env, **recipe.condition.env}
        limit = f"timeout -v {recipe.timeout:.2f} " if recipe.timeout else ""
        seed = (
            recipe.seeds.test if recipe.seeds and recipe.repeats == 1 else "$i" if recipe.repeats > 1 else 1
        )
        run = shell.with_env(f"{SEED}={seed} {limit}sh -c {shlex.quote(self._command)}", env)
        loop = shell.until_failure(run, recipe.repeats)
        return shell.in_folder(shell.under_load(loop, recipe.condition), self._checkout.root)

    def shows(self, command: str, failure: Failure, condition: Condition, run: Shell) -> bool:
        junit = self._checkout.junit
        if not junit:
            return shown_by(failure.signature, run(command, {}), None, self._source)
        # The launcher's processes remove and read the report, so a link in its place gains nothing.
        path = shlex.quote(os.path.join(self._checkout.root, junit))
        run(f"rm -f -- {path}", {})
        finished, written = run(command, {}), run(f"cat -- {path}", {})
        report = Report() if written.status else parse_junit(io.BytesIO(written.output.encode()), junit)
        return shown_by(failure.signature, finished, report, self._source)

    @property
    def _whole(self) -> str:
        """The id of the command as a whole."""
        return " ".join(self._command.split())

    def _variables(self, test: str, condition: Condition) -> dict[str, str]:
        chosen = [test, *condition.siblings] if condition.order in (Order.ALONE, Order.LISTED) else []
        chosen = [] if test == self._whole else chosen
        # Only what every dialect of regular expressions reads alike.
        quoted = "|".join(re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", name) for name in chosen)
        return {
            TEST: test if len(chosen) == 1 else "",
            PATTERN: f"^({quoted})$" if chosen else ".",
            THREADS: str(condition.threads or ""),
        }

    def _list(self, session: ShellSession) -> Report | None:
        root = self._checkout.tree / self._checkout.root
        temporary = self._checkout.scratch / "listing"
        make_folder(self._checkout, temporary)
        env = {
            "TMPDIR": str(temporary),
            SEED: "1",
            **self._variables(self._whole, Condition()),
            **self._profile.env,
        }
        return self._run(session, root, env, LIMIT)[1]

    def _run(
        self, session: ShellSession, root: Path, env: dict[str, str], timeout: float
    ) -> tuple[ProgramResult, Report | None]:
        """The launcher's processes remove and read the report, so a link in its place gains nothing."""
        junit = self._checkout.junit
        if junit:
            session.run(Program(("rm", "-f", "--", junit), root))
        ending = session.run(Program(("sh", "-c", self._command), root), (), env, timeout=timeout)
        report = None
        if junit and ending.status is not None:
            copy = session.run(Program(("cat", "--", junit), root), timeout=timeout + 10, keep=MAX_REPORT)
            report = parse_junit(io.BytesIO(copy.output.encode()), junit) if copy.status == 0 else None
        session.end_processes()
        return ending, None if report is None or report.unreadable else report

    def _prepare(self, setting: TrialSetting) -> Callable[[Seeds], Trial]:
        request = setting.request
        env = {**self._variables(request.test, request.condition), **setting.env}

        def run_one(seeds: Seeds) -> Trial:
            ending, report = self._run(
                setting.session, setting.root, {SEED: str(seeds.test), **env}, request.timeout
            )
            if report is None or request.test == self._whole:
                return self._by_status(request.test, ending, report, seeds)
            return self._by_report(request.test, report, ending, seeds)

        return run_one

    def _by_status(self, test: str, ending: ProgramResult, report: Report | None, seeds: Seeds) -> Trial:
        said, junit = ending.output[-KEPT_OUTPUT:].strip(), self._checkout.junit
        if ending.status in shell.NOT_STARTED:
            return Trial(Outcome.NOT_RUN, seeds, note=f"the command could not be started: {said}")
        if ending.status == 0 and not (report and report.failures):
            if junit and not (report and report.cases):
                return Trial(Outcome.NOT_RUN, seeds, note=f"the command wrote no test to {junit}")
            return Trial(Outcome.PASSED, seeds, ending.seconds)
        if ending.status is None or ending.signalled:
            kind = CRASH if ending.signalled else HANG
        else:
            kind = BUILD if junit and report is None else ""
        failure = Failure(Signature(test, kind), said or f"exit status {ending.status}")
        return failed(failure, seeds, ending.seconds)

    def _by_report(self, test: str, report: Report, ending: ProgramResult, seeds: Seeds) -> Trial:
        own = [case for case in report.cases if case.test == test]
        if failure := next((case.failure for case in own if case.failure), None):
            others = (c.test for c in report.cases if c.test != test and c.outcome is not Outcome.SKIPPED)
            return failed(locate(failure, self._source), seeds, ending.seconds, list(dict.fromkeys(others)))
        if any(case.outcome is Outcome.PASSED for case in own):
            return Trial(Outcome.PASSED, seeds, ending.seconds)
        if own:
            return Trial(Outcome.SKIPPED, seeds, ending.seconds, note=f"{test} is skipped")
        return Trial(
            Outcome.NOT_RUN, seeds, ending.seconds, note=f"{self._checkout.junit} has no test {test}"
        )
