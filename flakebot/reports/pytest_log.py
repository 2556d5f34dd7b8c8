"""pytest's terminal output, with xdist, pytest-randomly and pytest-rerunfailures."""

import re
from dataclasses import dataclass, field, replace

from flakebot.model.failure import BUILD, CRASH, Failure, Signature
from flakebot.model.question import Replay
from flakebot.model.trial import Outcome
from flakebot.reports.pytest_traceback import read_frames, read_traceback
from flakebot.reports.report import Case, outcome_of
from flakebot.reports.transcript import MAX_FAILURES, MAX_PASSES, Excerpt, Transcript

STATUS = "PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS|RERUN"
BANNER = re.compile(r"=+ (.+?) =+")
TOTALS = re.compile(r"(?:\d+ [a-z ]+, )*(?:\d+ [a-z ]+|no tests ran) in [\d.]+ ?s")
HEADING = re.compile(r"_+ (?!_ )(ERROR collecting |ERROR at \w+ of )?(.+?) _+")
STARTED = re.compile(
    rf"([^\s:]+\.py::.+?)(?: <- \S+)?(?: ({STATUS})(?: \(.*\))?(?: +\[[ \d%/]+\]| +[\d.]+\w?s)?)?"
)
ON_WORKER = re.compile(rf"\[(gw\d+)\](?: \[[ \d%/]+\])? ({STATUS}) (\S+\.py::.+)")
SUMMARY = re.compile(
    r"(FAILED|ERROR|RERUN|SUBFAIL(?:ED)?)(?: ?[\[(].*?[\])])* ([^\s:][^:]*?\.\w+(?:::| - |$).*)"
)
STOPPED = re.compile(r"!+ (?:\S+Interrupted: )?(.*(?:stopping after|Interrupt|Exit).*?) !+")
SEED = re.compile(r"Using --randomly-seed=(\d{1,20})")
HASH_SEED = re.compile(r"PYTHONHASHSEED(?:=|: )['\"]?(\d{1,10})\b")
FATAL = "Fatal Python error: "
FATAL_FRAME = re.compile(r' {2}File "(.+\.py)", line \d+ in (test\w*)')
OUTCOMES = {
    "PASSED": Outcome.PASSED,
    "XPASS": Outcome.PASSED,
    "SKIPPED": Outcome.SKIPPED,
    "XFAIL": Outcome.SKIPPED,
}


@dataclass
class _Session:
    started: bool = False
    seed: int | None = None
    part: str = ""
    order: dict[str, list[str]] = field(default_factory=dict)
    """The tests that each xdist worker ran."""
    places: dict[str, tuple[str, int]] = field(default_factory=dict)
    """For each failed test, its worker and its place in that worker's order."""
    running: str = ""
    fatal: str = ""
    retried: set[str] = field(default_factory=set)
    summaries: dict[str, str] = field(default_factory=dict)
    tracebacks: dict[str, list[tuple[bool, Excerpt]]] = field(default_factory=dict)
    """By heading: whether it is an error during collection, and its text."""
    headings: int = 0
    excerpt: Excerpt | None = None


class PytestLog:
    openings: tuple[str, ...] = ("=", "!", "Using --", *"123456789")

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._session = _Session()
        self._hash_seed: int | None = None
        self._ordered = 0

    @property
    def idle(self) -> bool:
        return not self._session.part

    @property
    def quoting(self) -> bool:
        return bool(self._session.part)

    def feed(self, line: str) -> None:
        session, first = self._session, line[:1]
        if first == "=" and (banner := BANNER.fullmatch(line)):
            self._banner(banner[1])
        elif first.isdigit() and TOTALS.match(line):
            self._finish()
        elif first == "!" and (stopped := STOPPED.fullmatch(line)):
            self._transcript.cut(f"pytest stopped early ({stopped[1][:80]})")
        elif session.part == "tracebacks":
            self._traceback(line)
        elif session.part == "summary":
            self._summary(line)
        elif session.part:
            pass
        elif FATAL in line:
            self._progress(line[: line.index(FATAL)].rstrip())
            session.fatal = line[line.index(FATAL) :]
        elif ".py::" in line:
            self._progress(line)
        elif session.fatal and not session.running and (frame := FATAL_FRAME.fullmatch(line)):
            session.running = f"{frame[1]}::{frame[2]}"
        elif first == "U" and (seed := SEED.match(line)):
            session.seed = int(seed[1])
        elif "PYTHONHASHSEED" in line and (seed := HASH_SEED.search(line)):
            self._hash_seed = int(seed[1])

    def close(self) -> None:
        session = self._session
        if session.fatal and session.running:
            failure = Failure(Signature(session.running, CRASH), session.fatal)
            replay = self._replay(session.running)
            self._transcript.add(_case(session.running, Outcome.CRASHED, failure, replay))
        if session.started or session.part or session.fatal:
            self._transcript.cut("pytest's output ends before its totals")
        self._finish()

    def _banner(self, title: str) -> None:
        session = self._session
        if title == "test session starts":
            self.close()
            self._session.started = True
        elif TOTALS.match(title):
            self._finish()
        elif title.startswith("xdist: "):
            self._transcript.cut(f"pytest stopped early ({title[:80]})")
        elif title in ("FAILURES", "ERRORS"):
            session.part, session.excerpt = "tracebacks", None
        elif title.endswith("test summary info"):
            session.part = "summary"
        elif title in ("warnings summary", "PASSES", "XFAILURES", "XPASSES", "RERUNS"):
            session.part = "other"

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
            return
        session.running = ""
        order = session.order.setdefault(worker, [])
        if status in OUTCOMES:
            flaky = test in session.retried and status == "PASSED"
            failure = Failure(Signature(test)) if flaky else None
            case = _case(test, OUTCOMES[status], failure, Replay())
            self._transcript.add(replace(case, flaky=True) if flaky else case)
        elif len(session.places) + len(session.retried) >= MAX_FAILURES:
            self._transcript.overflow()
        elif status == "RERUN":
            session.retried.add(test)
        else:
            session.places.setdefault(test, (worker, len(order)))
        if status != "RERUN" and self._ordered < MAX_PASSES and order[-1:] != [test]:
            self._ordered += 1
            order.append(test)

    def _traceback(self, line: str) -> None:
        session = self._session
        if line[:1] == "_" and (heading := HEADING.fullmatch(line)) and heading[2].strip("_ "):
            session.headings += 1
            session.excerpt = Excerpt()
            if session.headings > MAX_FAILURES:
                self._transcript.overflow()
            else:
                collecting = heading[1] == "ERROR collecting "
                session.tracebacks.setdefault(heading[2], []).append((collecting, session.excerpt))
        elif line.startswith("---") and line.endswith("---"):
            session.excerpt = None
        elif session.excerpt:
            session.excerpt.add(line)

    def _summary(self, line: str) -> None:
        session, found = self._session, SUMMARY.fullmatch(line)
        if not found or found[1] == "RERUN":
            return
        if len(session.summaries) >= MAX_FAILURES:
            self._transcript.overflow()
            return
        # A parameter may hold " - " too, so prefer the split that gives a name seen above.
        text = found[2]
        ends = [dash.start() for dash in re.finditer(" - |$", text)][:20]
        whole = [end for end in ends if "[" not in text[:end] or without_group(text[:end]).endswith("]")]
        end = next((e for e in whole if _heading(text[:e]) in session.tracebacks), (whole or ends)[0])
        session.summaries.setdefault(without_group(text[:end]), text[end + 3 :])

    def _finish(self) -> None:
        session = self._session
        for test in dict.fromkeys([*session.summaries, *session.places]):
            tracebacks = session.tracebacks.get(_heading(test), [])
            file = test.partition("::")[0]
            # Files may share a test's name. Tracebacks that do not mention this one come in order.
            own = [t for t in tracebacks if file in str(t[1])] or tracebacks[:1] or [(False, Excerpt())]
            for traceback in own[:2]:  # The test's own, and its teardown's.
                if traceback in tracebacks:
                    tracebacks.remove(traceback)
                self._fail(test, str(traceback[1]), session.summaries.get(test, ""))
        if not session.summaries:
            for heading, tracebacks in session.tracebacks.items():
                for collecting, excerpt in tracebacks:
                    self._fail(heading if collecting else _guess(heading, str(excerpt)), str(excerpt), "")
        self._session = _Session()

    def _fail(self, test: str, text: str, summary: str) -> None:
        file, _, name = test.partition("::")
        failure = read_traceback(test, file.removesuffix(".py").replace("/", "."), text, summary)
        if not name:
            failure = Failure(Signature(test, BUILD), failure.message)
        self._transcript.add(_case(test, outcome_of(failure), failure, self._replay(test)))

    def _replay(self, test: str) -> Replay:
        session = self._session
        worker, place = session.places.get(test, ("", MAX_PASSES if test == session.running else 0))
        order = session.order.get(worker, [])
        before = self._transcript.before(order[n] for n in range(min(place, len(order))))
        return Replay(before, session.seed, self._hash_seed)


def without_group(test: str) -> str:
    """xdist's `--dist loadgroup` appends `@group`, which pytest does not accept back."""
    head, at, group = test.rpartition("@")
    return head if at and "::" in head and "]" not in group else test


def _heading(test: str) -> str:
    file, _, name = without_group(test).partition("::")
    path, bracket, parameters = name.partition("[")
    return path.replace("::", ".") + bracket + parameters if name else file


def _guess(heading: str, text: str) -> str:
    """With neither a summary nor `-v`, only the traceback names the file."""
    if crashed := re.search(r"crashed while running '(.+)'", text):
        return crashed[1]
    frames = read_frames(text.split("\n"))
    path, bracket, parameters = heading.partition("[")
    function = path.rpartition(".")[2]
    file = next((f.file for f in frames if f.function == function), frames[0].file if frames else "")
    return f"{file}::{path.replace('.', '::')}{bracket}{parameters}"


def _case(test: str, outcome: Outcome, failure: Failure | None, replay: Replay) -> Case:
    return Case(test, outcome, failure=failure, replay=replay, runner="pytest")
