"""Running strangers' code in bubblewrap. docs/trust.md says what holds, and what does not."""

from flakebot.soak.sandbox.bubblewrap import NoSandbox, Sandbox, SandboxLauncher
from flakebot.soak.sandbox.view import View
from flakebot.soak.sandbox.warden import GIB, Limits

__all__ = ["GIB", "Limits", "NoSandbox", "Sandbox", "SandboxLauncher", "View"]
