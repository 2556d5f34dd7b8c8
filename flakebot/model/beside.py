"""The interventions for tests that xdist runs side by side. The repro repeats `probe/beside.py`."""

import json
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from flakebot.model.condition import Company, Intervention
from flakebot.model.script import Script
from flakebot.model.trial import Order

# Only a plugin in a file reaches xdist's workers.
PLUGIN = '''\
folder = tempfile.TemporaryDirectory()
pathlib.Path(folder.name, "take_turns.py").write_text(r"""
import os, pytest, sys, time
def wait(word):
    for _ in range({ticks}):
        if not os.path.exists(__file__ + word): time.sleep(0.01)
def hold(frame, event, arg):
    if not frame.f_code.co_filename.endswith({file}): return None
    if event == "line" and frame.f_lineno == {line}:
        sys.settrace(None); os.mkdir(__file__ + "held"); wait("done")
    return hold
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    held = (item.nodeid + "@").startswith({test})
    sys.settrace(hold) if held else wait("held")
    yield
    os.makedirs(__file__ + ("held" if held else "done"), exist_ok=True)
""")
sys.path.append(folder.name)
os.environ["PYTEST_XDIST_AUTO_NUM_WORKERS"] = "2"'''
# Beside the other test's own time, a repro waits this long for xdist to hand it out.
SLACK_SECONDS = 5


@dataclass(frozen=True)
class WatchResources(Intervention):
    """Record the ports and paths that the test uses, and which tests xdist would keep away from it."""

    instrument = "resources"
    in_ci: str = ""
    """xdist's `--dist` mode, where only CI's command asks for workers."""
    lines: bool = False
    """Whether to record the project's lines too, in the order in which they first ran."""

    @property
    def options(self) -> Any:
        return {"in_ci": self.in_ci, "lines": self.lines}


class Hold(NamedTuple):
    """Where one of two tests waits for the other to run."""

    test: str
    file: str
    line: int
    statement: str


class Resource(NamedTuple):
    name: str
    """`port 8080`, or a path."""
    sites: tuple[str, str]
    """Where the test uses it, and where the other does."""


@dataclass(frozen=True)
class Beside(Company):
    """On a commit whose settings keep the two tests on one worker, the test runs alone."""

    instrument = "beside"
    order = Order.LISTED
    test: str
    """With none, the test is held for `seconds` while nothing runs."""
    resources: tuple[Resource, ...]
    hold: Hold
    seconds: float
    """The longest that a test is held."""
    in_ci: str = ""

    @property
    def words(self) -> str:
        return f"beside `{self.test}` on another worker, with the overlap forced"

    @property
    def options(self) -> Any:
        return {
            **self.hold._asdict(),
            "test": self.test,
            "held": self.hold.test != self.test,
            "resources": [resource.name for resource in self.resources],
            "seconds": self.seconds,
            "in_ci": self.in_ci,
        }

    @property
    def arguments(self) -> list[str]:
        workers = {"": [], "load": ["-n2"]}.get(self.in_ci, ["-n2", f"--dist={self.in_ci}"])
        return ["-p", "take_turns", *workers, self.test]

    def write(self, script: Script) -> None:
        script.need("os, pathlib, tempfile")
        file, test = json.dumps("/" + self.hold.file.rpartition("../")[2]), json.dumps(self.hold.test + "@")
        ticks = 100 * math.ceil(self.seconds + SLACK_SECONDS)
        script.before.append(PLUGIN.format(ticks=ticks, file=file, line=self.hold.line, test=test))
