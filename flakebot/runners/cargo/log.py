"""The output of `cargo test` and of nextest."""

import re
from dataclasses import replace

from flakebot.model.failure import BUILD, CRASH, HANG, Failure, Signature
from flakebot.model.question import PROCESS_PER_TEST, Replay
from flakebot.model.trial import Outcome
from flakebot.reports.report import Case, Tentative, clip, outcome_of
from flakebot.reports.transcript import MAX_FAILURES, Excerpt, Transcript
from flakebot.runners.cargo.libtest import Libtest, read_panic

THE_BUILD = "Cargo.toml"
"""The id under which a failure to compile is reported."""

TARGET = re.compile(r" +(?:Running (?:unittests )?(\S+\.rs) \(|Doc-tests )")
RUNNING = re.compile(r"running (\d{1,9}) tests?(?: \(shuffle seed: (\d{1,20})\))?")
NOT_COMPILED = re.compile(r"error: could not compile `")
ALL_RAN = re.compile(r"error: (\d{1,9}) targets? failed")
STOPS = ("error: test failed", "error: doctest failed")

NEXTEST_START = re.compile(r" +Starting \d+ tests? across ")
NEXTEST_STATUS = re.compile(
    r" *(?:TRY \d+ )?(PASS|LEAK|FAIL|FAIL \+ LEAK|LEAK-FAIL|SKIP|TIMEOUT|TMT|ABORT|SIG[A-Z]+|SEGV|ABRT)"
    r" \[ *([\d.]*)s?\] (?:\([^)]*\) )?(\S+) +(\S+)"
)
NEXTEST_END = re.compile(r" +Summary \[.*?\] +\d+(/\d+)? tests? run")

FirstFailures = dict[tuple[str, str], tuple[str, float, Excerpt]]
"""By binary and test: the status, the seconds and the output."""
CARGO_STOPPED = Tentative(
    "cargo stopped at the first test binary that failed; `--no-fail-fast` runs the rest"
)


class CargoLog:
    openings: tuple[str, ...] = (" ", "running ", "error")
    cues: tuple[str, ...] = ()

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._target = ""
        self._binary: Libtest | None = None
        self._seed: int | None = None
        self._expected = 0
        self._errors: Excerpt | None = None
        self._stops = 0
        self._nextest: FirstFailures | None = None
        self._output: Excerpt | None = None

    @property
    def idle(self) -> bool:
        return not (self.quoting or self._errors)

    @property
    def quoting(self) -> bool:
        return self._binary is not None or self._nextest is not None

    def feed(self, line: str) -> None:
        if self._nextest is not None:
            self._feed_nextest(line, self._nextest)
        elif self._binary is not None:
            self._feed_binary(line, self._binary)
        elif line.startswith(self.openings) or self._errors:
            self._feed_cargo(line)

    def close(self) -> None:
        if self._binary is not None:
            self._end_binary(self._binary)
            self._transcript.cut("a test binary's output ends before its totals")
        if self._nextest is not None:
            self._end_nextest(self._nextest)
            self._transcript.cut("nextest's output ends before its summary")
        if self._stops > 0:
            self._transcript.cut(CARGO_STOPPED)

    def _feed_cargo(self, line: str) -> None:
        if target := TARGET.match(line):
            self._target = (target[1] or "").replace("\\", "/")
        elif running := RUNNING.fullmatch(line):
            self._binary, self._seed = Libtest(), int(running[2]) if running[2] else None
            self._expected = int(running[1])
        elif NEXTEST_START.match(line):
            self._nextest = {}
        elif line.startswith(STOPS):
            self._stops += 1
        elif all_ran := ALL_RAN.match(line):
            self._stops -= int(all_ran[1])
        elif NOT_COMPILED.match(line):
            self._add(Failure(Signature(THE_BUILD, BUILD), clip(f"{self._errors or ''}\n{line}")))
            self._errors = None
        elif self._errors or line.startswith("error["):
            self._errors = self._errors or Excerpt()
            self._errors.add(line)

    def _feed_binary(self, line: str, binary: Libtest) -> None:
        if line.startswith("  process didn't exit successfully: "):
            self._end_binary(binary)
            self._stops += 1
            if len(binary.outcomes) + bool(binary.running) < self._expected:
                self._transcript.cut("a test binary crashed before all its tests had run")
            # With several threads nothing names the test, so the binary as a whole is blamed.
            test = binary.running or self._target or THE_BUILD
            self._add(Failure(Signature(test, CRASH), line.strip()), binary.running)
            return
        binary.feed(line)
        if binary.finished:
            self._end_binary(binary)

    def _end_binary(self, binary: Libtest) -> None:
        self._binary = None
        for name, outcome in binary.outcomes.items():
            if outcome is Outcome.FAILED:
                self._add(binary.failure(name, name), name)
            else:
                self._transcript.add(Case(name, outcome, runner="cargo", group=self._target, name=name))

    def _add(self, failure: Failure, name: str = "") -> None:
        test, replay = failure.signature.test, self._replay(self._seed)
        self._transcript.add(
            Case(test, outcome_of(failure), 0.0, failure, False, replay, "cargo", self._target, name)
        )

    def _feed_nextest(self, line: str, failed: FirstFailures) -> None:
        if status := NEXTEST_STATUS.fullmatch(line):
            word, seconds, binary, name = status.groups()
            took = float(seconds) if seconds.replace(".", "", 1).isdigit() else 0.0
            self._output = None
            if word in ("PASS", "LEAK", "SKIP"):
                earlier = failed.pop((binary, name), None)
                failure = _nextest_failure(name, earlier[0], str(earlier[2])) if earlier else None
                outcome = Outcome.SKIPPED if word == "SKIP" else Outcome.PASSED
                replay = Replay(distribution=PROCESS_PER_TEST)
                self._transcript.add(
                    Case(name, outcome, took, failure, bool(earlier), replay, "cargo", binary, name)
                )
            elif len(failed) < MAX_FAILURES:
                self._output = Excerpt()
                failed.setdefault((binary, name), (word, took, self._output))
            else:
                self._transcript.overflow()
        elif end := NEXTEST_END.match(line):
            self._end_nextest(failed)
            if end[1]:
                self._transcript.cut("nextest stopped at a failure; `--no-fail-fast` runs the rest")
        elif self._output:
            self._output.add(line)

    def _end_nextest(self, failed: FirstFailures) -> None:
        self._nextest, replay = None, replace(self._replay(), distribution=PROCESS_PER_TEST)
        for (binary, name), (word, took, output) in failed.items():
            failure = _nextest_failure(name, word, str(output))
            self._transcript.add(
                Case(name, outcome_of(failure), took, failure, False, replay, "cargo", binary, name)
            )

    def _replay(self, seed: int | None = None) -> Replay:
        return Replay(seed=seed, options=self._transcript.commands.any_run("cargo").options)


def _nextest_failure(name: str, word: str, output: str) -> Failure:
    if "FAIL" in word:
        return read_panic(name, name, output)
    return Failure(Signature(name, HANG if word in ("TIMEOUT", "TMT") else CRASH), clip(output) or word)
