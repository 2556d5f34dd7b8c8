"""Getting programs from conda-forge, without root."""

import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parents[1] / ".tools"


class Unavailable(Exception):
    """Says what is missing."""


def find_gitea() -> str:
    if sys.platform != "linux":
        raise Unavailable("The bot needs Linux")
    return find_or_install("gitea", "gitea")


def find_or_install(program: str, package: str) -> str:
    """Each package gets a folder of its own, so that one that fails to install spoils no other."""
    prefix = FOLDER / package
    if found := shutil.which(program) or shutil.which(program, path=prefix / "bin"):
        return found
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if installer is None:
        raise Unavailable(f"{program} is not on PATH, and no micromamba, mamba or conda can install it")
    print(f"Installing {package} from conda-forge into {prefix}", flush=True)
    source = ["--override-channels", "--channel", "conda-forge"]
    command = [installer, "create", "--yes", "--quiet", "--prefix", str(prefix), *source, package]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        shutil.rmtree(prefix, ignore_errors=True)
        raise Unavailable(f"{Path(installer).name} could not install {package}: {done.stderr.strip()[-300:]}")
    return str(prefix / "bin" / program)
