"""What the speed benchmarks share: environments, and whole-process timing."""

import os
import subprocess
import sys
import time
from pathlib import Path

from tests.support.projects import FLAKEBOT

ENVIRONMENTS = Path(__file__).parents[1] / ".tools" / "bench"
UV = str(Path(sys.executable).with_name("uv"))


def environment(*packages, python=sys.executable):
    """An interpreter with these packages and no flakebot."""
    home = ENVIRONMENTS / "+".join(packages)
    if not (home / "ready").exists():
        subprocess.run([UV, "venv", "--quiet", "--clear", "--python", python, home], check=True)
        install = [UV, "pip", "install", "--quiet", "--compile-bytecode", "--python", home / "bin/python"]
        subprocess.run([*install, *packages], check=True)
        (home / "ready").touch()
    return str(home / "bin/python")


def timed(argv, cwd, tries=1):
    """The least wall time of the whole process, and what it last printed."""
    times = []
    for _ in range(tries):
        started = time.perf_counter()
        done = subprocess.run(list(map(str, argv)), cwd=cwd, capture_output=True, text=True)
        times.append(time.perf_counter() - started)
    return min(times), done.stdout


def on_all_cores(command, times):
    """A shell loop for each core, sharing `times` runs."""
    cores = len(os.sched_getaffinity(0))
    loop = f"for i in $(seq {times // cores}); do {command}; done >/dev/null 2>&1 &"
    return ["sh", "-c", f"{loop * cores} wait"]


def flakebot(*args):
    return [FLAKEBOT, *args]


def row(work, ours, against, theirs):
    print(f"| {work} | {ours:.2f} s | {against} | {theirs:.2f} s | {theirs / ours:.1f}× |", flush=True)
