"""What a check of the set-up found."""

from dataclasses import dataclass
from typing import Literal

from flakebot.render.text import harmless

State = Literal["ok", "warning", "failed", "skipped"]


@dataclass(frozen=True, slots=True)
class SetupFinding:
    check: str
    state: State
    """A warning costs a feature. A failure keeps the bot from working."""
    detail: str
    fix: str = ""
    repo: str = ""

    def text(self) -> str:
        first, *rest = harmless(self.detail).splitlines() or [""]
        lines = [f"{self.state:8}{self.check:10}{f'{self.repo}: ' if self.repo else ''}{first}", *rest]
        return f"\n{' ' * 18}".join([*lines, f"Fix: {self.fix}."] if self.fix else lines)
