"""What the user has said about the command line's copies."""

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

from flakebot.model.errors import UserError

if TYPE_CHECKING:
    from flakebot.settings.project import Environment

SWITCHES = dict.fromkeys(("on", "true", "yes", "1"), True) | dict.fromkeys(("off", "false", "no", "0"), False)


@dataclass(frozen=True, slots=True)
class CopyOptions:
    """`[copies]` in `.flakebot.toml`. Loading that file's models takes longer than many a soak."""

    overlay: bool = True
    base_setup: bool = True
    base_python: str | None = None
    shared: tuple[str, ...] = ()
    environment: "Environment | None" = None
    variables: Mapping[str, str] = field(default_factory=dict)
    """For both copies' processes. Unlike a profile's, they are not shown in a repro."""
    say: Callable[[str], None] = lambda _: None
    """Tells the user what is taking time."""
    stop: threading.Event = field(default_factory=threading.Event)

    @classmethod
    def of(cls, settings: Mapping[str, Any], environ: Mapping[str, str] = os.environ) -> Self:
        """A variable wins over the file."""
        given: dict[str, Any] = {}
        for name in ("overlay", "base_setup"):
            if value := environ.get(f"FLAKEBOT_{name.upper()}", "").strip():
                if value.lower() not in SWITCHES:
                    raise UserError(f"FLAKEBOT_{name.upper()}={value}: expected on or off")
                given[name] = SWITCHES[value.lower()]
        if python := environ.get("FLAKEBOT_BASE_PYTHON"):
            given["base_python"] = python
        return replace(cls(**settings), **given)
