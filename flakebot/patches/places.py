"""Writing the name of some changed state as code for a test's file."""

import re
from dataclasses import dataclass

from flakebot.model.patch import StateChange
from flakebot.patches.edit import Edit

# The names come from the test's process. Nothing but these steps gets from there into a patch.
_STEP = r"\.[A-Za-z_]\w*|\[(?:'[^'\\\n]*'|-?\d+|\.\.\.)\]"
_NAME = re.compile(rf"(logging\.getLogger\('[\w.-]*'\)|[A-Za-z_]\w*)((?:{_STEP})*)", re.ASCII)
UNKNOWN_KEY = "[...]"


@dataclass(frozen=True, slots=True)
class Place:
    root: str
    """A module, a fixture, or the call that gets a logger."""
    steps: tuple[str, ...]
    """Each is `.name` or `[key]`."""
    in_fixture: bool = False

    @classmethod
    def of(cls, change: StateChange) -> "Place | None":
        if change.kind == "environment variable":
            return cls("os", (".environ", f"[{change.name!r}]"))
        found = _NAME.fullmatch(change.name)
        if not found or change.kind in ("file", "folder", "signal handler"):
            return None
        root, steps = found[1], re.findall(_STEP, found[2])
        if "." in change.module and f"{change.name}.".startswith(f"{change.module}."):
            root, steps = change.module, steps[change.module.count(".") :]
        in_fixture = change.kind.endswith("fixture")
        return None if UNKNOWN_KEY in steps[:-1] else cls(root, tuple(steps), in_fixture)

    @property
    def owner(self) -> "Place":
        return Place(self.root, self.steps[:-1], self.in_fixture)

    @property
    def attribute(self) -> str:
        """Empty unless its last step is one."""
        return self.steps[-1][1:] if self.steps and self.steps[-1][0] == "." else ""

    @property
    def is_item(self) -> bool:
        return bool(self.steps) and not self.attribute

    @property
    def is_logger(self) -> bool:
        return self.root.startswith("logging.getLogger")

    @property
    def words(self) -> list[str]:
        """Its names and keys, whichever way they are written."""
        return re.findall(r"\w+", self.root * self.in_fixture + " ".join(self.steps))

    def code(self, edit: Edit) -> str:
        steps = [f"[{edit.source.quoted(s[2:-2])}]" if s.startswith("['") else s for s in self.steps]
        if self.is_logger:
            root = f"{edit.name('logging')}.getLogger({edit.source.quoted(self.root.split(chr(39))[1])})"
        elif self.in_fixture:
            root = self.root
        elif steps and self.root not in ("os", "sys", "logging"):
            root = edit.name(self.root, steps.pop(0)[1:])
        elif edit.source.is_module(self.root):
            root = f"{edit.name('sys')}.modules[__name__]"
        else:
            root = edit.name(self.root)
        return root + "".join(steps)
