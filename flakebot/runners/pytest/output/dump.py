"""The stacks that faulthandler and pytest-timeout print when a test hangs or the interpreter dies."""

import re
from dataclasses import dataclass, field

from flakebot.model.failure import CRASH, HANG, Failure, Signature
from flakebot.runners.pytest.output.traceback import Frame, is_module

MOST_THREADS, MOST_FRAMES = 200, 300
OPENING = re.compile(
    r"(Fatal Python error: .*|Windows fatal exception: .*)|Timeout \([\d:.]+\)!$|\+ Timeout \++$"
)
THREAD = re.compile(r"(?:Current thread|Thread) 0x|Stack \(most recent|~+ Stack of ")
FRAME = re.compile(r' {2}File "(.+)", line (\d{1,9})(,?) in (\S+)')


@dataclass
class Dump:
    kind: str
    headline: str
    threads: list[list[Frame]] = field(default_factory=list)
    """Each with its deepest frame first."""

    def feed(self, line: str) -> bool:
        """Whether the line was a part of it."""
        if THREAD.match(line):
            self.threads = [*self.threads[-MOST_THREADS:], []]
            return True
        found = FRAME.fullmatch(line)
        if found and self.threads and len(frames := self.threads[-1]) < MOST_FRAMES:
            frame = Frame(found[1].replace("\\", "/"), int(found[2]), found[4], "")
            # pytest-timeout writes a comma, and the deepest frame last.
            frames.insert(0 if found[3] else len(frames), frame)
        return bool(found)

    @property
    def in_teardown(self) -> bool:
        return any(frame.function == "pytest_runtest_teardown" for frame in self._frames())

    @property
    def on_worker(self) -> bool:
        return any(frame.file.endswith("/xdist/remote.py") for frame in self._frames())

    def test(self) -> str:
        """As far as frames tell, which know neither class nor parameters."""
        for thread in self._threads():
            for frame in reversed(thread):
                if frame.function.startswith("test") and "/_pytest/" not in frame.file:
                    return f"{frame.file}::{frame.function}"
        return ""

    def failure(self, test: str) -> Failure:
        module = test.partition("::")[0].removesuffix(".py").replace("/", ".")
        own = next((frame for frame in self._frames() if is_module(frame.file, module)), None)
        if own is None:
            return Failure(Signature(test, self.kind), self.headline)
        function = own.function if own.function.isidentifier() else ""
        return Failure(Signature(test, self.kind, function), self.headline, own.file, own.line)

    def _threads(self) -> list[list[Frame]]:
        """The one that runs pytest comes first, as it does for a trial."""
        return sorted(self.threads, key=lambda frames: any("/_pytest/" in f.file for f in frames))[::-1]

    def _frames(self) -> list[Frame]:
        return [frame for thread in self._threads() for frame in thread]


def opening(line: str) -> tuple[str, Dump] | None:
    """A dump begins in the middle of pytest's line of progress. Gives that part too."""
    found = OPENING.search(line) if "Timeout" in line or "atal " in line else None
    if found is None:
        return None
    dump = Dump(CRASH, found[1]) if found[1] else Dump(HANG, "Timeout: the test ran past its time limit.")
    return line[: found.start()].rstrip("+ "), dump
