"""Running strangers' code in bubblewrap. docs/trust.md says what holds, and what does not."""

from flakebot.sandbox.bubblewrap import NoSandbox, Sandbox, SandboxLauncher
from flakebot.sandbox.limiter import GIB, Limits
from flakebot.sandbox.view import View

__all__ = ["GIB", "Limits", "NoSandbox", "Sandbox", "SandboxLauncher", "View"]
