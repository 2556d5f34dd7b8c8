"""The example project's CI: its tests, really run."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).parent / "project"
MOST_RUNS = 500


@dataclass(frozen=True, slots=True)
class RedRun:
    log: str
    junit: Path


def copy_project(target: Path) -> dict[str, str]:
    """Returns the files, by path."""
    shutil.copytree(PROJECT, target, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    return {str(path.relative_to(target)): path.read_text() for path in target.rglob("*") if path.is_file()}


def run_until_red(project: Path) -> RedRun:
    junit = project.parent / "junit.xml"
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", f"--junitxml={junit}"]
    for number in range(1, MOST_RUNS + 1):
        done = subprocess.run(command, cwd=project, capture_output=True, text=True)
        if done.returncode == 1 and junit.exists():
            print(f"F\nRun {number} is red.", flush=True)
            break
        if done.returncode or number == MOST_RUNS:
            sys.exit(f"\nThe example's tests did not fail as they should:\n{done.stdout}{done.stderr}")
        print(".", end="", flush=True)
    return RedRun(done.stdout, junit)
