"""What `flakebot run` adds to a green run. `python -m benchmarks.step`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

BIN = Path(sys.executable).parent
SUITES = {"1 test": (1, 0.0), "2,000 empty tests": (2000, 0.0), "1,000 tests of 10 ms": (1000, 0.01)}
SOURCE = """\
import time, numpy.random, pytest

@pytest.mark.parametrize("n", range({}))
def test_it(n):
    time.sleep({})
"""
TIMES = 3


def seconds(command: list[str], folder: str) -> float:
    began = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    plain = [str(BIN / "pytest"), "-q"]
    commands = plain, [str(BIN / "flakebot"), "run", "--", *plain]
    print("| Suite | pytest | With `flakebot run` | More |\n|---|--:|--:|--:|")
    for name, shape in SUITES.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "test_it.py").write_text(SOURCE.format(*shape))
            turns = [[seconds(command, folder) for command in commands] for _ in range(TIMES)]
        bare, ours = map(min, zip(*turns, strict=True))
        print(f"| {name} | {bare:.2f} s | {ours:.2f} s | {ours - bare:.2f} s |", flush=True)


if __name__ == "__main__":
    main()
