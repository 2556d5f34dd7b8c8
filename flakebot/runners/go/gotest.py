"""What one Go test binary prints. Logs and trials are read alike, so that their signatures match."""

import re

from flakebot.model.failure import CRASH, HANG, Failure, Signature
from flakebot.model.trial import Outcome
from flakebot.reports.report import RACE, clip
from flakebot.reports.transcript import MAX_FAILURES, MAX_PASSES, Excerpt

FAIL = "fail"
PANIC = "panic"

EVENT = re.compile(r"=== (RUN|PAUSE|CONT|NAME) +(\S*)")
RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \((\d{1,9}\.\d+)s\)$")
SHUFFLE = re.compile(r"-test\.shuffle (-?\d{1,20})")
FATAL = re.compile(r"^(?:panic: |fatal error: |SIG[A-Z]+: ).*", re.MULTILINE)
TIMED_OUT = re.compile(r"^\t\t(\S+) \(\w[\w.]*\)$", re.MULTILINE)
IN_TEST = re.compile(r"^(?:created by )?\S+?\.((?:Test|Example|Fuzz)\w*)(?:[.( ]|$)", re.MULTILINE)
OUTCOMES = {"PASS": Outcome.PASSED, "FAIL": Outcome.FAILED, "SKIP": Outcome.SKIPPED}


class GoTest:
    def __init__(self) -> None:
        self.outcomes: dict[str, tuple[Outcome, float]] = {}
        self.began: dict[str, None] = {}
        """In order. Only `-v` tells."""
        self.parallel: set[str] = set()
        self.seed: int | None = None
        self.finished = False
        self._running: dict[str, None] = {}
        self._outputs: dict[str, Excerpt] = {}
        self._current = ""
        self._fatal: Excerpt | None = None

    def feed(self, line: str) -> None:
        if self._fatal:
            self._fatal.add(line)
        elif event := EVENT.fullmatch(line):
            self._event(*event.groups())
        elif "--- " in line and (result := RESULT.search(line)):
            self._result(*result.groups())
        elif FATAL.match(line):
            self._fatal = Excerpt()
            self._fatal.add(line)
        elif shuffle := SHUFFLE.fullmatch(line):
            self.seed = int(shuffle[1])
        elif line in ("PASS", "FAIL"):
            self._current, self.finished = "", True
        elif self._current in self._outputs or len(self._outputs) < MAX_FAILURES:
            self._outputs.setdefault(self._current, Excerpt()).add(line.removeprefix("    "))

    def _event(self, event: str, name: str) -> None:
        self._current = name
        if len(self.began) >= MAX_PASSES:
            return
        if event == "PAUSE":
            self.parallel.add(name)
            self._running.pop(name, None)
        elif event != "NAME":
            self.began[name] = self._running[name] = None

    def _result(self, word: str, name: str, seconds: str) -> None:
        self._running.pop(name, None)
        self._current = name if word == "FAIL" else ""
        if self.failed(name):
            return  # With `-count` or several `-cpu` values, a later pass does not undo a failure.
        if word != "FAIL":
            self._outputs.pop(name, None)
        elif "WARNING: DATA RACE" in str(self._outputs.get("", "")) and name not in self._outputs:
            # Without `-v` the detector's report comes before the name of the test.
            self._outputs[name] = self._outputs.pop("")
        if len(self.outcomes) < MAX_PASSES + (MAX_FAILURES + 1) * (word == "FAIL"):
            self.outcomes[name] = OUTCOMES[word], float(seconds)

    def failed(self, name: str) -> bool:
        return name in self.outcomes and self.outcomes[name][0] is Outcome.FAILED

    @property
    def fatal(self) -> str:
        """What the process printed as it died."""
        return str(self._fatal or "")

    @property
    def stray(self) -> str:
        """Output that belongs to no test."""
        return str(self._outputs.get("", ""))

    @property
    def running(self) -> list[str]:
        return leaves(list(self._running))

    def victims(self) -> list[str]:
        """The tests that the process died of, as far as its last words tell."""
        fatal = self.fatal
        if fatal.startswith("panic: test timed out"):
            return leaves(TIMED_OUT.findall(fatal)) or self.running
        if "[recovered" in fatal.partition("\n")[0] and self.failed(self._current):
            return [self._current]
        # A goroutine can outlive the test that started it, and bring down a later one.
        owner = IN_TEST.search("\n".join(fatal.split("\n\n")[:2]))
        if owner and owner[1] != "TestMain":
            return [name for name in self.running if within(name, owner[1])] or [owner[1]]
        return self.running

    def failure(self, name: str, test: str) -> Failure:
        """A test that failed only through its subtests takes the failure of the first."""
        if self.fatal and any(within(victim, name) for victim in self.victims()):
            return read_failure(test, self.fatal)
        failed = [other for other in self._outputs if within(other, name) and self.failed(other)]
        return read_failure(test, str(self._outputs[min(leaves(failed))]) if failed else "")


def read_failure(test: str, text: str) -> Failure:
    fatal = FATAL.search(text)
    if fatal is None:
        raced = "race detected during execution of test" in text
        return Failure(Signature(test, RACE if raced else FAIL), clip(text))
    if "test timed out" in fatal[0] or "all goroutines are asleep" in fatal[0]:
        return Failure(Signature(test, HANG), clip(text[fatal.start() :]))
    kind = PANIC if fatal[0].startswith("panic") else CRASH
    return Failure(Signature(test, kind), clip(text[fatal.start() :]))


def within(name: str, ancestor: str) -> bool:
    return name == ancestor or name.startswith(ancestor + "/")


def leaves(names: list[str]) -> list[str]:
    """Those of which no subtest is among the names."""
    parents = {name[: slash.start()] for name in names for slash in re.finditer("/", name[:500])}
    return [name for name in names if name not in parents]
