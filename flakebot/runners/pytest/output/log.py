"""pytest's terminal output, with xdist, pytest-randomly and pytest-rerunfailures."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import takewhile

from flakebot.model.failure import BUILD, CRASH, Failure, Signature
from flakebot.model.question import Replay
from flakebot.model.trial import Outcome
from flakebot.reports.report import Case, outcome_of
from flakebot.reports.transcript import MAX_FAILURES, MAX_PASSES, MAX_REPLAYS, Transcript
from flakebot.runners.pytest.ids import without_group
from flakebot.runners.pytest.output.dump import Dump, opening
from flakebot.runners.pytest.output.progress import PytestProgress, counts
from flakebot.runners.pytest.output.sections import Sections
from flakebot.runners.pytest.output.traceback import read_traceback

STATUS = "PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS|RERUN"
BANNER = re.compile(r"=+ (.+?) =+")
TOTALS = re.compile(r"(?:\d+ [a-z ]+, )*(?:\d+ [a-z ]+|no tests ran) in [\d.]+ ?s")
STARTED = re.compile(
    rf"([^\s:]+\.py::.+?)(?: <- \S+)?(?: ({STATUS})(?: \(.*\))?(?: +\[[ \d%/]+\]| +[\d.]+\w?s)?)?"
)
ON_WORKER = re.compile(rf"\[(gw\d+)\](?: \[[ \d%/]+\])? ({STATUS}) (\S+\.py::.+)")
STOPPED = re.compile(r"!+ (?:\S+Interrupted: )?(.*(?:stopping after|Interrupt|Exit).*?) !+")
CONFTEST = re.compile(r"ImportError while loading conftest '(.+\.py)'\.")
SEED = re.compile(r"Using --randomly-seed=(\d{1,20})")
HASH_SEED = re.compile(r"PYTHONHASHSEED(?:=|: )['\"]?(\d{1,10})\b")
DURATION = re.compile(r"(\d{1,9}\.\d+)s (?:setup|call|teardown) +(\S.*)")
ENDS_EARLY = "pytest's output ends before its totals"
MOST_DUMPS = 20
OUTCOMES = {
    "PASSED": Outcome.PASSED,
    "XPASS": Outcome.PASSED,
    "SKIPPED": Outcome.SKIPPED,
    "XFAIL": Outcome.SKIPPED,
}


@dataclass
class _LoggedSession:
    sections: Sections
    started: bool = False
    options: tuple[str, ...] | None = None
    progress: PytestProgress = field(default_factory=PytestProgress)
    stopped: str = ""
    shuffled: bool = False
    seed: int | None = None
    part: str = ""
    order: dict[str, list[str]] = field(default_factory=dict)
    """The tests that each xdist worker ran."""
    workers: dict[str, str] = field(default_factory=dict)
    """For each failed test, the worker that ran it."""
    running: str = ""
    dump: Dump | None = None
    """The last one, unless a test has ended since."""
    dumps: list[Dump] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)
    retried: set[str] = field(default_factory=set)


class PytestLog:
    openings: tuple[str, ...] = ("=", "!", "Using --", "[gw", *"123456789")
    cues: tuple[str, ...] = (".py", "PYTHONHASHSEED", "Fatal Python error", "Timeout", "%]")

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._session = _LoggedSession(Sections(transcript))
        self._hash_seed: int | None = None
        self._ordered = 0

    @property
    def idle(self) -> bool:
        session = self._session
        return not (session.part or session.dump or (session.started and not session.order))

    @property
    def quoting(self) -> bool:
        return bool(self._session.part)

    def feed(self, line: str) -> None:
        session, first = self._session, line[:1]
        if first == "=" and (banner := BANNER.fullmatch(line)):
            self._banner(banner[1])
        elif first.isdigit() and TOTALS.match(line):
            self._totals(counts(line))
        elif first == "!" and (stopped := STOPPED.fullmatch(line)):
            session.stopped = session.stopped or stopped[1]
        elif session.part in ("FAILURES", "ERRORS"):
            session.sections.feed_traceback(session.part, line)
        elif session.part == "summary":
            session.sections.feed_summary(line)
        elif session.part == "durations":
            if (took := DURATION.fullmatch(line)) and len(session.seconds) < MAX_PASSES:
                test = without_group(took[2])
                session.seconds[test] = session.seconds.get(test, 0.0) + float(took[1])
        elif not session.part:
            self._running(line)

    def close(self) -> None:
        session = self._session
        dump, progress = session.dump, session.progress
        test = (session.running or progress.as_printed(dump.test())) if dump and not dump.on_worker else ""
        if dump and test:
            self._add(test, dump.failure(test))
        # A test that dies in its teardown has been counted already.
        begun = len(session.order.get("", ())) or progress.ended + 1
        last = dump and test and not dump.in_teardown and begun == progress.selected
        if (session.started or session.part or (dump and dump.threads)) and not last:
            self._transcript.cut(ENDS_EARLY)
        self._finish()

    def _running(self, line: str) -> None:
        session = self._session
        if opened := opening(line):
            self._running(opened[0])
            # pytest-timeout ends its dump as it begins it.
            if not session.dump or not session.dump.threads or opened[1].kind == CRASH:
                session.dump = opened[1]
                session.dumps = [*session.dumps[-MOST_DUMPS:], session.dump]
        elif session.dump and session.dump.feed(line):
            pass
        elif not session.started and (conftest := CONFTEST.fullmatch(line)):
            # pytest says this of any error there, and ends before its header.
            self._add(conftest[1], Failure(Signature(conftest[1], BUILD), line))
            self._transcript.cut("pytest could not load a conftest.py")
        elif ".py::" in line:
            session.progress.feed(line)
            self._progress(line)
        elif line.startswith("Using --"):
            seed = SEED.match(line)
            session.seed = int(seed[1]) if seed else session.seed
            session.shuffled = session.shuffled or line.startswith("Using --random")
        elif "PYTHONHASHSEED" in line and (seed := HASH_SEED.search(line)):
            self._hash_seed = int(seed[1])
        elif session.progress.feed(line) and session.dump and session.dump.threads:
            session.dump = None

    def _banner(self, title: str) -> None:
        session = self._session
        if title == "test session starts":
            # A worker's dump can overtake the header, which waits in a buffer.
            if session.started or session.part or not (session.dump and session.dump.on_worker):
                self.close()
            self._session.started = True
            self._options()
        elif TOTALS.match(title):
            self._totals(counts(title))
        elif title.startswith("xdist: "):
            session.stopped = session.stopped or title
        elif title in ("FAILURES", "ERRORS"):
            session.part, session.sections.excerpt = title, None
        elif title.endswith("test summary info"):
            session.part = "summary"
        elif title.startswith("slowest "):
            session.part = "durations"
        elif title in ("warnings summary", "PASSES", "XFAILURES", "XPASSES", "RERUNS"):
            session.part = "other"

    def _totals(self, totals: Counter[str]) -> None:
        session = self._session
        progress, known = session.progress, len(self._transcript.cases)
        self._options()
        self._finish()
        failures = [case for case in self._transcript.cases[known:] if case.failure]
        # A test that passes and then fails in its teardown is among those that passed.
        in_setup = sum(kind == "ERROR at setup of " for kind in session.sections.kinds)
        failed = min(totals["failed"], len({case.test for case in failures})) + in_setup
        crashed = any(case.outcome is Outcome.CRASHED for case in failures)
        stopped = session.stopped or ("a worker crashed" if crashed else "")
        if stopped and ("collection" in stopped or not progress.complete(totals, failed)):
            self._transcript.cut(f"pytest stopped early ({stopped[:80]})")
        elif (unrun := progress.unrun(totals)) and totals.keys() - {"test", "warning", "deselected"}:
            self._transcript.cut(
                f"{unrun:,} of the {progress.selected:,} tests that pytest collected never ran"
            )
        elif len(failures) < bool(totals["failed"]) + bool(totals["error"]) and not session.workers:
            self._transcript.cut("pytest's output does not name all that failed; `-rfE` does")

    def _options(self) -> tuple[str, ...]:
        session = self._session
        if session.options is None:
            session.options = self._transcript.commands.next_run("pytest").options
        return session.options

    def _progress(self, line: str) -> None:
        session = self._session
        if found := ON_WORKER.fullmatch(line):
            worker, status, test = found.groups()
        elif found := STARTED.fullmatch(line):
            worker, test, status = "", *found.groups()
        else:
            return
        test = without_group(test)
        if not status:
            head, bracket, _ = test.partition("[")
            test = test[: test.rfind("]") + 1] if bracket and " " not in head else head.partition(" ")[0]
            session.running = test
            self._ran(worker, test)  # Its own output may hide its status.
            return
        session.running, session.dump = "", None
        if status in OUTCOMES:
            flaky = test in session.retried and status == "PASSED"
            failure = Failure(Signature(test)) if flaky else None
            case = _case(test, OUTCOMES[status], failure, Replay())
            self._transcript.add(replace(case, flaky=True) if flaky else case)
        elif len(session.workers) + len(session.retried) >= MAX_FAILURES:
            self._transcript.overflow()
        elif status == "RERUN":
            session.retried.add(test)
        else:
            session.workers.setdefault(test, worker)
        self._ran(worker, test)

    def _ran(self, worker: str, test: str) -> None:
        order = self._session.order.setdefault(worker, [])
        if self._ordered < MAX_PASSES and order[-1:] != [test]:
            self._ordered += 1
            order.append(test)

    def _finish(self) -> None:
        for test, text, summary in self._session.sections.failures(self._session.workers):
            self._fail(test, text, summary)
        self._session = _LoggedSession(Sections(self._transcript))

    def _fail(self, test: str, text: str, summary: str) -> None:
        file, _, name = test.partition("::")
        failure = read_traceback(test, file.removesuffix(".py").replace("/", "."), text, summary)
        if not name:
            failure = Failure(Signature(test, BUILD), failure.message)
        elif failure.signature.kind == CRASH:
            # An xdist worker's dump stands among the lines of progress.
            function = "::" + name.partition("[")[0].rpartition("::")[2]
            dump = next((d for d in self._session.dumps if d.test().endswith(file + function)), None)
            if dump and dump.kind == CRASH:
                failure = replace(dump.failure(test), message=f"{dump.headline}\n{failure.message}")
        self._add(test, failure)

    def _add(self, test: str, failure: Failure) -> None:
        session = self._session
        order = session.order.get(session.workers.get(test, ""), [])
        ordered = test in order
        before = self._transcript.before(takewhile(test.__ne__, order)) if ordered else self._files(test)
        earlier = set(before)
        seconds_before = (
            sum(
                took
                for other, took in session.seconds.items()
                if other in earlier or (other != test and other.partition("::")[0] in earlier)
            )
            if before
            else 0.0
        )
        seconds = session.seconds.get(test, 0.0)
        replay = Replay(before, session.seed, self._hash_seed, self._options(), seconds, seconds_before)
        replay = replace(replay, distribution=session.progress.distribution)
        self._transcript.add(replace(_case(test, outcome_of(failure), failure, replay), ordered=ordered))

    def _files(self, test: str) -> tuple[str, ...]:
        session = self._session
        # Only the seed gives the order inside a shuffled file.
        if session.shuffled or "::" not in test or self._transcript.failures >= MAX_REPLAYS:
            return ()
        file = test.partition("::")[0] + "::"
        only_failure = [other for other in session.sections.summaries if other.startswith(file)] == [test]
        return tuple(session.progress.files_before(test, only_failure))


def _case(test: str, outcome: Outcome, failure: Failure | None, replay: Replay) -> Case:
    return Case(test, outcome, failure=failure, replay=replay, runner="pytest")
