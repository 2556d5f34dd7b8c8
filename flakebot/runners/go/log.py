"""The output of `go test`, plain or with `-json`, and gotestsum's summary."""

import json
import re

from flakebot.model.failure import BUILD, Failure, Signature
from flakebot.model.question import Replay
from flakebot.model.trial import Outcome
from flakebot.reports.report import Case, Tentative, clip, outcome_of
from flakebot.reports.transcript import MAX_FAILURES, Excerpt, Transcript
from flakebot.runners.go.gotest import GoTest, leaves, read_failure

OPENING = ("=== RUN", "--- FAIL: ", "-test.shuffle ", "panic: ", "fatal error: ", "WARNING: DATA RACE")
PACKAGE = re.compile(r"(ok  |FAIL)\t(\S+)\s+(\[\w+ failed\])?.*")
COMPILER = re.compile(r"\S+\.go:\d+:\d+: ")
SUMMARY = re.compile(r"=== FAIL: (\S+) (\S*) ?(?:\(re-run \d+\) )?\(.*\)")
MAX_PACKAGES = 256
GO_DIED = Tentative("a Go test binary died before all its tests had run")
GO_STOPPED = Tentative("go test stopped at the first failure; without `-failfast` it runs the rest")


class GoLog:
    openings: tuple[str, ...] = (*OPENING, "{", "=== ", "ok  \t", "FAIL\t")
    cues: tuple[str, ...] = (".go:",)

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._binaries: dict[str, GoTest] = {}
        """By package with `-json`, where packages interleave. Plain output names the package last."""
        self._errors = Excerpt()
        self._summaries: dict[tuple[str, str], Excerpt] = {}
        self._summary: Excerpt | None = None

    @property
    def idle(self) -> bool:
        return not self.quoting

    @property
    def quoting(self) -> bool:
        return bool(self._binaries or self._summary)

    def feed(self, line: str) -> None:
        if line.startswith(('{"Time":', '{"Action":', '{"ImportPath":')):
            self._feed_json(line)
        elif line.startswith("=== FAIL: ") and (summary := SUMMARY.fullmatch(line)):
            self._summary = Excerpt()
            if len(self._summaries) < MAX_FAILURES:
                self._summaries.setdefault((summary[1], summary[2]), self._summary)
            else:
                self._transcript.overflow()
        elif line.startswith(("DONE ", "=== Errors")):
            self._summary = None
        elif self._summary:
            self._summary.add(line)
        else:
            self._feed("", line)

    def close(self) -> None:
        for key, binary in list(self._binaries.items()):
            if binary.began or binary.outcomes or binary.fatal.startswith("panic: test timed out"):
                self._transcript.cut("go test's output ends before its totals")
                self._end(key, binary, failed=False)
        wanted = set(leaves([f"{package} {name}" for package, name in self._summaries]))
        for (package, name), output in self._summaries.items():
            if f"{package} {name}" in wanted:
                self._fail(package, name, read_failure(go_id(package, name), str(output)))

    def _feed_json(self, line: str) -> None:
        try:
            event = json.loads(line)
        except (ValueError, RecursionError):
            return
        package, output = event.get("GoPackage", ""), event.get("Output")
        if isinstance(package, str) and isinstance(output, str):
            self._feed(package, output.rstrip())

    def _feed(self, key: str, line: str) -> None:
        if line.startswith(("ok  \t", "FAIL\t")) and (end := PACKAGE.fullmatch(line)):
            if end[3]:
                failure = Failure(Signature(go_id(end[2], ""), BUILD), clip(str(self._errors)) or line)
                self._fail(end[2], "", failure)
            else:
                self._end(end[2], self._binaries.pop(key, GoTest()), failed=end[1] == "FAIL")
        elif key in self._binaries:
            self._binaries[key].feed(line)
        elif line.startswith(OPENING) and len(self._binaries) < MAX_PACKAGES:
            self._binaries[key] = GoTest()
            self._binaries[key].feed(line)
        elif ".go:" in line and COMPILER.match(line):
            self._errors.add(line)

    def _end(self, package: str, binary: GoTest, failed: bool) -> None:
        victims = binary.victims() if binary.fatal else []
        names = leaves(list(dict.fromkeys([*filter(binary.failed, binary.outcomes), *victims])))
        for name, (outcome, seconds) in binary.outcomes.items():
            if outcome is not Outcome.FAILED and name not in victims:
                self._transcript.add(
                    Case(go_id(package, name), outcome, seconds, runner="go", group=package, name=name)
                )
        for name in names[: MAX_FAILURES + 1]:
            seconds = binary.outcomes[name][1] if name in binary.outcomes else 0.0
            failure = binary.failure(name, go_id(package, name))
            self._fail(package, name, failure, seconds, binary.seed)
        if failed and not names:
            failure = read_failure(go_id(package, ""), binary.fatal or binary.stray)
            self._fail(package, "", failure, seed=binary.seed)
        # `os.Exit` and `log.Fatal` end the binary without a word of its own.
        if failed and (binary.fatal or binary.running or not binary.finished):
            self._transcript.cut(GO_DIED)

    def _fail(
        self, package: str, name: str, failure: Failure, seconds: float = 0.0, seed: int | None = None
    ) -> None:
        command = self._transcript.commands.any_run("go")
        if command.fail_fast:
            self._transcript.cut(GO_STOPPED)
        test, replay = failure.signature.test, Replay(seed=seed, options=command.options)
        self._transcript.add(
            Case(test, outcome_of(failure), seconds, failure, False, replay, "go", package, name)
        )


def go_id(folder: str, name: str) -> str:
    """`folder::TestName`, the bare name in the root's package, or the folder for a package as a whole."""
    if folder in ("", "."):
        return name or "."
    return f"{folder}::{name}" if name else folder
