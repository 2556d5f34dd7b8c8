"""The intervention that shows leftover state. Its repro repeats `probe/second_run.py`."""

from dataclasses import dataclass
from typing import Any

from flakebot.model.condition import Intervention
from flakebot.model.script import Script

TWICE = """\
first = copy.copy(session.items[-1])
if hasattr(first, "_request"): first._request = False
if getattr(first, "cls", None): first._obj, _ = None, vars(first).pop("_instance", None)
if hasattr(first, "dtest"): first.dtest = copy.copy(first.dtest); first.dtest.globs = {**first.dtest.globs}
session.items.insert(-1, first)"""


@dataclass(frozen=True)
class SecondRun(Intervention):
    """Run the test twice, and count the second run. The instrument records the outcome of the first.

    In one process, fixtures wider than a function serve both runs. With `WholeSuite`, each test runs twice.
    """

    instrument = "second_run"
    new_process: bool = False
    """Whether the second run has only the folder in common with the first."""

    @property
    def words(self) -> str:
        return f"a second time in one {'folder' if self.new_process else 'process'}"

    @property
    def options(self) -> Any:
        return {"new_process": self.new_process}

    def write(self, script: Script) -> None:
        if not self.new_process:
            script.need("copy")
            script.collected.append(TWICE)
