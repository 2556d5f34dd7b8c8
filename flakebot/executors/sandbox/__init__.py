"""Running strangers' code in bubblewrap. docs/trust.md says what holds, and what does not."""

from flakebot.executors.sandbox.bubblewrap import NoSandbox, Sandbox, SandboxLauncher
from flakebot.executors.sandbox.limiter import GIB, Limits
from flakebot.executors.sandbox.view import View

__all__ = ["GIB", "Limits", "NoSandbox", "Sandbox", "SandboxLauncher", "View"]
