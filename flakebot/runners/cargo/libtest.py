"""What one Rust test binary prints. Logs and trials are read alike, so that their signatures match."""

import re

from flakebot.model.failure import Failure, Signature
from flakebot.model.trial import Outcome
from flakebot.reports.report import clip
from flakebot.reports.transcript import MAX_FAILURES, MAX_PASSES, Excerpt

PANIC = "panic"

RESULT = re.compile(
    r"test (\S+(?: - .*?\(line \d+\))?)(?: - should panic| - compile(?: fail)?)? \.\.\.(?: (.*))?"
)
SECTION = re.compile(r"---- (.+) stdout ----")
PANICKED = re.compile(r"^ *thread '([^\n]{0,500}?)'(?: \(\d+\))? panicked at ", re.MULTILINE)
# Since Rust 1.73 the place comes before the message. Until then it came after.
PLACE = re.compile(r"(?:'(.*?)', )?([^\s']+):(\d{1,9}):\d+:?", re.DOTALL)
END_OF_PANIC = re.compile(
    r"^ *(?:stack backtrace:|note: run with `RUST_BACK|thread '|FAILED$|test \S+ \.\.\.)", re.M
)
OVERFLOW = re.compile(r"thread '(.+?)'(?: \(\d+\))? has overflowed its stack")
STATUSES = {"ok": Outcome.PASSED, "FAILED": Outcome.FAILED, "ignored": Outcome.SKIPPED}


class Libtest:
    def __init__(self) -> None:
        self.outcomes: dict[str, Outcome] = {}
        """In the order in which the tests ended."""
        self.running = ""
        """The test that began and has not ended. Only a run on one thread tells."""
        self.finished = False
        self._sections: dict[str, Excerpt] = {}
        self._loose = self._current = Excerpt()
        self._listing = False

    def feed(self, line: str) -> None:
        if line.startswith("test result: "):
            self.finished = True
        elif line == "failures:":
            self._listing, self._current = True, self._loose
        elif section := SECTION.fullmatch(line):
            self._listing, self._current = False, Excerpt()
            if len(self._sections) < MAX_FAILURES:
                self._sections[section[1]] = self._current
        elif self._listing and line.startswith("    "):
            self._end(line.strip(), Outcome.FAILED)
        elif self._current is self._loose and (result := RESULT.fullmatch(line)):
            self.running = result[1]
            self._output(result[2] or "")
        else:
            self._output(line)

    def _output(self, line: str) -> None:
        if self.running and (outcome := STATUSES.get(line.partition(",")[0])):
            self._end(self.running, outcome)
        elif overflow := OVERFLOW.search(line):
            self.running = overflow[1]
        self._current.add(line)

    def _end(self, test: str, outcome: Outcome) -> None:
        self.running = ""
        if len(self.outcomes) < MAX_PASSES + (MAX_FAILURES + 1) * (outcome is Outcome.FAILED):
            self.outcomes[test] = outcome

    def failure(self, name: str, test: str) -> Failure:
        if name in self._sections:
            return read_panic(test, name, str(self._sections[name]))
        # With `--nocapture` the panics of all tests are in one stream.
        text = str(self._loose)
        return read_panic(test, name, text) if f"thread '{name}'" in text else Failure(Signature(test))


def read_panic(test: str, name: str, text: str) -> Failure:
    """The last panic of the test's own thread. Earlier ones were caught, and others only led to it."""
    panics = list(PANICKED.finditer(text))
    panic = next((p for p in reversed(panics) if p[1] == name), None)
    panic = panic or next((p for p in reversed(panics) if p[1] == "main"), None)
    place = PLACE.match(text, panic.end()) if panic else None
    if place is None:
        return Failure(Signature(test, "Err" if re.search(r"^ *Error: ", text, re.M) else ""), clip(text))
    end = END_OF_PANIC.search(text, place.end())
    said = place[1] or text[place.end() : end.start() if end else None].strip()
    file = place[2].replace("\\", "/")
    return Failure(Signature(test, PANIC), clip(f"{said}\nat {file}:{place[3]}"), file, int(place[3]))
