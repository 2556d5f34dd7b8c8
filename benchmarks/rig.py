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


def until_it_says(words, argv, cwd):
    """The seconds until these words are on its standard error, and until it ends."""
    started = time.perf_counter()
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(list(map(str, argv)), cwd=cwd, text=True, **pipes) as process:
        said = [time.perf_counter() - started for line in process.stderr if words in line]
    return said[0], time.perf_counter() - started


def peak_memory(argv, cwd):
    """In megabytes, of the process and all that it starts. A page that several share counts once."""

    def of(pid):
        try:
            own = int(Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0])
            children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
        except (OSError, IndexError):
            return 0
        return own + sum(map(of, children.split()))

    peak = 0
    with subprocess.Popen(list(map(str, argv)), cwd=cwd, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, of(process.pid))
            time.sleep(0.1)
    return peak / 1024


def on_all_cores(command, times):
    """A shell loop for each core, sharing `times` runs."""
    cores = len(os.sched_getaffinity(0))
    loop = f"for i in $(seq {times // cores}); do {command}; done >/dev/null 2>&1 &"
    return ["sh", "-c", f"{loop * cores} wait"]


def flakebot(*args):
    return [FLAKEBOT, *args]


def row(work, ours, against, theirs):
    print(f"| {work} | {ours:.2f} s | {against} | {theirs:.2f} s | {theirs / ours:.2f}× |", flush=True)
