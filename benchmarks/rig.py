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


def timed(argv, cwd):
    """The wall time of the whole process, and what it printed."""
    started = time.perf_counter()
    done = subprocess.run(list(map(str, argv)), cwd=cwd, capture_output=True, text=True)
    return time.perf_counter() - started, done.stdout


def race(cwd, tries, *commands):
    """Each command's best time and output. They take turns, so that a slow spell hits them all."""
    rounds = [[timed(argv, cwd) for argv in commands] for _ in range(tries)]
    return [min(results) for results in zip(*rounds, strict=True)]


def on_all_cores(command, times):
    """A shell loop for each core, sharing `times` runs."""
    cores = len(os.sched_getaffinity(0))
    loop = f"for i in $(seq {times // cores}); do {command}; done >/dev/null 2>&1 &"
    return ["sh", "-c", f"{loop * cores} wait"]


def flakebot(*args):
    return [FLAKEBOT, *args]


def row(work, ours, against, theirs):
    print(f"| {work} | {ours:.2f} s | {against} | {theirs:.2f} s | {theirs / ours:.2f}× |", flush=True)
