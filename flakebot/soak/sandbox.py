"""Running strangers' code in bubblewrap."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flakebot.model.errors import UserError

GIB = 1024**3


class NoSandbox(UserError):
    """bubblewrap does not work here. The message says why, and what to do."""


@dataclass(frozen=True, slots=True)
class Limits:
    """For each started process, together with all that it starts."""

    seconds: float = 6 * 3600
    memory: int = 8 * GIB
    processes: int = 2048
    output: int = GIB // 4
    file_size: int = 8 * GIB


@dataclass(frozen=True, slots=True)
class Sandbox:
    """The operator's rules for all set-up and trials."""

    limits: Limits = Limits()
    hidden: Sequence[Path] = ()
    """Never shown, even inside a folder that is: the data folder, the settings file, key files."""
    visible: Sequence[Path] = ()
    """Shown read-only, beside the system and the toolchains: data sets, model weights."""
    devices: Sequence[Path] = ()
    """Such as `/dev/nvidia0`."""
    trial_network: bool = False
    enabled: bool = True
    """False is the operator's opt-out: the environment is still cleared, and nothing else holds."""

    def check(self) -> None:
        """Raise `NoSandbox` unless a process really starts inside."""
