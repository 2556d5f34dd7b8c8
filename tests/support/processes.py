"""`flakebot serve` and `flakebot worker` as processes, and a project that they can set up with no network."""

import os
import subprocess
import sys
import sysconfig
from contextlib import contextmanager, suppress

import httpx

from tests.support.world import until

PACKAGES = sysconfig.get_path("purelib")
VARIABLES = {"PYTHONPATH": PACKAGES, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
SLEEPER = "tests/test_sleep.py::test_sleep"
SLEEPING_PROJECT = {
    "tests/test_sleep.py": "import time\n\ndef test_sleep():\n    time.sleep(0.05)\n",
    ".flakebot.toml": f"""
[environments.linux]
runner = "pytest"
setup = []
env = {{ PYTHONPATH = "{PACKAGES}", PYTEST_DISABLE_PLUGIN_AUTOLOAD = "1" }}

[profiles.default]
jobs = 1

[nightly]
enabled = false
""",
}


@contextmanager
def running(role, world, port, **settings):
    """Yields the process once it is ready, and kills it afterwards."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FLAKEBOT_")}
    settings = {"sandbox_paths": PACKAGES, "port": port, **settings}
    own = {f"FLAKEBOT_{name.upper()}": str(value) for name, value in settings.items()}
    command = [sys.executable, "-m", "flakebot", role, *(["--port", str(port)] if role == "worker" else [])]

    def ready():
        assert process.poll() is None, f"flakebot {role} has ended"
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/readyz", timeout=60, trust_env=False).is_success

    with subprocess.Popen(command, env=inherited | world.bot_env() | own) as process:
        try:
            until(ready, f"flakebot {role} to be ready")
            yield process
        finally:
            process.kill()
