"""Running one command of a set-up."""

import subprocess
import tempfile
import threading
import time
from pathlib import Path

from flakebot.runners.launcher import Launcher, kill, tail

ADD_PIP = "uv pip install --quiet --no-config pip || python -m ensurepip --default-pip"


def run_command(
    launcher: Launcher, command: str, cwd: Path, deadline: float, stop: threading.Event
) -> tuple[str | None, str]:
    """What went wrong, if anything, and the end of the output."""
    keep = 32 * 1024
    shell = ["bash", "-eo", "pipefail"] if launcher.has("bash") else ["sh", "-e"]
    with tempfile.TemporaryFile() as output:
        process = launcher.start([*shell, "-c", command], cwd=cwd, env={}, output=output)
        problem = None
        try:
            while process.returncode is None and problem is None:
                try:
                    problem = f"ended with status {status}" if (status := process.wait(0.1)) else None
                except subprocess.TimeoutExpired:
                    late = "ran out of time" if time.monotonic() > deadline else None
                    problem = "was cancelled" if stop.is_set() else late
        finally:
            kill(process)
        log = tail(output, keep)
        # A line that was cut may start with half a secret, which masking would miss.
        return problem, log.partition("\n")[2] if output.tell() > keep else log
