"""Getting hold of Gitea."""

import shutil
import subprocess
import sys
from pathlib import Path

PREFIX = Path(__file__).parents[1] / ".tools" / "gitea"


class Unavailable(Exception):
    """Says what is missing."""


def find_gitea() -> str:
    if sys.platform != "linux":
        raise Unavailable("The bot needs Linux")
    if found := shutil.which("gitea") or shutil.which("gitea", path=PREFIX / "bin"):
        return found
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if installer is None:
        raise Unavailable("Gitea is not on PATH, and there is no micromamba, mamba or conda to install it")
    print(f"Installing Gitea from conda-forge into {PREFIX}", flush=True)
    source = ["--override-channels", "--channel", "conda-forge"]
    command = [installer, "create", "--yes", "--quiet", "--prefix", str(PREFIX), *source, "gitea"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        shutil.rmtree(PREFIX, ignore_errors=True)
        raise Unavailable(f"{Path(installer).name} could not install Gitea: {done.stderr.strip()[-300:]}")
    return str(PREFIX / "bin" / "gitea")
