"""What unittest's and Django's runners print."""

import re
from dataclasses import dataclass, field

from flakebot.model.failure import BUILD, CRASH, Failure, Signature
from flakebot.model.question import Replay
from flakebot.model.trial import Outcome
from flakebot.probe.distribution import SERIAL
from flakebot.reports.report import Case, outcome_of
from flakebot.reports.transcript import MAX_PASSES, Excerpt, Transcript
from flakebot.runners.unittest.ids import guessed, joined
from flakebot.runners.unittest.options import FAIL_FAST, PARALLEL, SHUFFLE
from flakebot.runners.unittest.traceback import read_traceback

NAME = "unittest"
THICK, THIN = "=" * 70, "-" * 70
TEST = r"(\S+) \(([\w.<>]+)\)"
HEADING = re.compile(rf"(FAIL|ERROR|UNEXPECTED SUCCESS)(?: \[[\d.]+s\])?: (?:{TEST})?")
STARTED = re.compile(rf"(?=test){TEST}(?: \.\.\.|$)")
ENDED = re.compile(r"(?:^|\.\.\. )(?:(ok|expected failure)|skipped ['\"].*)$")
# Without tblib, the first failure in one of Django's workers ends the run.
UNPICKLED = re.compile(rf"{TEST}.* failed:")
FOUND = re.compile(r"Found (\d{1,9}) test\(s\)\.")
SEED = re.compile(r"Us(?:ing|ed) shuffle seed: (\d{1,19})\b( \(generated\))?")
RAN = re.compile(r"Ran (\d{1,9}) tests? in [\d.]+s")
FAILED = re.compile(r"(?:\(|, )(?:failures|errors|unexpected successes)=(\d{1,9})")
FIXTURES = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")
UNLOADED = "unittest.loader._FailedTest"
LARGEST_SEED = 1 << 31
"""Of a trial. Django draws ten digits."""
BY_CLASS = "loadscope"
"""xdist's name for the way in which Django shares out tests."""


@dataclass
class _Run:
    found: int | None = None
    ran: int | None = None
    seed: str = ""
    drawn: bool = False
    parallel: bool = False
    order: dict[str, Outcome | None] = field(default_factory=dict)
    """Only a verbose run names the tests that pass."""
    running: str = ""
    failures: list[tuple[Failure, str]] = field(default_factory=list)
    """Each with the fixture that failed, if it was one."""
    headings: int = 0


class UnittestLog:
    openings: tuple[str, ...] = (THICK, THIN, "Found ", "Using shuffle seed", "Cloning test database")
    cues: tuple[str, ...] = (") ... ", ") failed:")

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._run: _Run | None = None
        self._previous = ""
        self._section: tuple[re.Match[str], Excerpt] | None = None
        self._unpickled = ""

    @property
    def idle(self) -> bool:
        return self._run is None and self._previous not in (THICK, THIN)

    @property
    def quoting(self) -> bool:
        return self._section is not None

    def feed(self, line: str) -> None:
        if self._transcript.quoter not in (None, self):
            return  # Another runner's test has run unittest.
        previous, self._previous = self._previous, line
        if previous == THICK and (heading := HEADING.match(line)):
            self._end_section()
            self._section, self._begun.headings = (heading, Excerpt()), self._begun.headings + 1
        elif previous == THIN and (ran := RAN.fullmatch(line)):
            self._end_section()
            self._begun.ran = int(ran[1])
        elif self._section:
            self._section[1].add(line)
        elif self._run and self._run.ran is not None:
            if line.startswith(("OK", "FAILED", "NO TESTS RAN")):
                self._end_run(sum(map(int, FAILED.findall(line))))
        elif line:
            self._progress(line)

    def close(self) -> None:
        self._end_section()
        self._end_run(None)

    @property
    def _begun(self) -> _Run:
        self._run = self._run or _Run()
        return self._run

    def _progress(self, line: str) -> None:
        if found := FOUND.fullmatch(line):
            if self._run and self._run.found is not None:
                self._end_run(None)
            self._begun.found = int(found[1])
        elif seed := SEED.match(line):
            if line.startswith("Using"):
                self._end_run(None)
                self._begun.seed, self._begun.drawn = seed[1], bool(seed[2])
        elif line.startswith("Cloning test database"):
            self._begun.parallel = True
        elif unpickled := UNPICKLED.fullmatch(line):
            self._unpickled, self._begun.parallel = guessed(joined(*unpickled.groups())), True
        elif self._unpickled:
            kind = re.match(r"\s*(\w*)", line)
            test, self._unpickled = self._unpickled, ""
            self._begun.failures.append((Failure(Signature(test, kind[1] if kind else ""), line.strip()), ""))
        else:
            self._verbose(line)

    def _verbose(self, line: str) -> None:
        if (started := STARTED.match(line)) and "." in started[2] and not started[2].startswith(UNLOADED):
            run = self._begun
            run.running = guessed(joined(*started.groups()))
            if len(run.order) < MAX_PASSES:
                run.order.setdefault(run.running, None)
        if not (self._run and (test := self._run.running)):
            return
        if ended := ENDED.search(line):
            self._run.order[test], self._run.running = Outcome.PASSED if ended[1] else Outcome.SKIPPED, ""
        elif "Fatal Python error: " in line:
            said = line[line.index("Fatal Python error: ") :]
            self._run.failures.append((Failure(Signature(test, CRASH), said), ""))
            self._run.running = ""

    def _end_section(self) -> None:
        if not self._section:
            return
        (heading, excerpt), self._section = self._section, None
        how, name, inside = heading.groups()
        if not name:
            self._begun.headings -= 1
            return
        lines = str(excerpt).split("\n")[:-1]
        lines = lines[lines.index(THIN) + 1 :] if THIN in lines else []
        fixture = name if name in FIXTURES else ""
        if inside.startswith(UNLOADED):
            file = name.replace(".", "/") + ".py"
            failure = Failure(Signature(file, BUILD), read_traceback(file, lines).message)
        elif how == "UNEXPECTED SUCCESS":
            failure = Failure(Signature(guessed(joined(name, inside)), "XPASS"), "Unexpected success")
        else:
            failure = read_traceback(guessed(inside if fixture else joined(name, inside)), lines)
        self._begun.failures.append((failure, fixture))

    def _end_run(self, counted: int | None) -> None:
        """`counted` is the number of failures in its last line, if it got that far."""
        run, self._run, transcript = self._run, None, self._transcript
        if run is None:
            return
        options = transcript.commands.next_run(NAME).options
        workers = next((word.partition("=")[2] for word in options if word.startswith(PARALLEL)), "")
        parallel = run.parallel or workers not in ("", "0", "1")
        if reason := _left_out(run, counted, FAIL_FAST in options):
            transcript.cut(reason)
        kept = [word for word in options if not word.startswith((FAIL_FAST, PARALLEL))]
        if run.seed:
            kept = [*(word for word in kept if not word.startswith(SHUFFLE)), f"{SHUFFLE}={run.seed}"]
        seed = int(run.seed) % LARGEST_SEED if run.drawn else None
        failed, order = {failure.signature.test for failure, _ in run.failures}, list(run.order)
        for test, outcome in run.order.items():
            if outcome and test not in failed:
                transcript.add(Case(test, outcome, runner=NAME))
        for failure, fixture in run.failures:
            test = failure.signature.test
            before = transcript.before(order[: order.index(test)] if test in run.order else ())
            replay = Replay(before, seed, options=tuple(kept), distribution=BY_CLASS if parallel else SERIAL)
            ordered = bool(before) and not parallel
            transcript.add(
                Case(
                    test, outcome_of(failure), 0, failure, False, replay, NAME, name=fixture, ordered=ordered
                )
            )


def _left_out(run: _Run, counted: int | None, fail_fast: bool) -> str:
    if counted is None:
        begun = run.order or run.failures or run.found is not None
        return "unittest did not reach its end" if begun else ""
    if counted > run.headings:
        return "unittest counted failures that its output does not name"
    if any(fixture.startswith("setUp") or each.signature.kind == BUILD for each, fixture in run.failures):
        return "a class or a module could not be set up, so its tests did not run"
    # Django says how many tests it found, so it tells even where a script hides the option.
    if counted and (fail_fast if run.found is None else (run.ran or 0) < run.found):
        return "unittest stopped at the first failure"
    return ""
