"""How fast reports and logs are read. `--quick` is a smoke test."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

QUICK = "--quick" in sys.argv
SHRINK = 100 if QUICK else 1

TRACEBACK = "def test_{n}():\n&gt;       assert f()\nE       assert 0\n\ntests/test_{m}.py:9: AssertionError"
STAMP = "2026-01-02T03:04:05.1234567Z "


def write_report(path: Path, tests: int) -> None:
    """One test in a hundred fails."""
    with path.open("w") as file:
        file.write('<testsuites><testsuite name="pytest">')
        for n in range(tests):
            failure = f"<failure>{TRACEBACK.format(n=n, m=n // 50)}</failure>" if n % 100 == 0 else ""
            file.write(
                f'<testcase classname="tests.test_{n // 50}" name="test_{n}" time="0.01">{failure}</testcase>'
            )
        file.write("</testsuite></testsuites>")


def write_log(path: Path, megabytes: float) -> None:
    """`pytest -v -s`, with timestamps, colour and CRLF, and nine lines of output for each test."""
    noise = f"{STAMP}epoch 3, step 120: loss 0.4312, accuracy 0.8731, 412 samples/s\r\n" * 9
    with path.open("w") as file:
        n = 0
        while file.tell() < megabytes * 1e6:
            for _ in range(100):
                n += 1
                file.write(f"{STAMP}tests/test_a.py::test_{n} \x1b[32mPASSED\x1b[0m [ 50%]\r\n{noise}")
        file.write(f"{STAMP}== short test summary info ==\r\n{STAMP}FAILED tests/test_a.py::test_0\r\n")


def measure(*args: object) -> tuple[float, float]:
    """Seconds and peak megabytes of a whole flakebot command, start-up included."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "flakebot", *map(str, args), "--json"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"{command} ended with {process.returncode}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        print(f"{'input':34}{'seconds':>8}{'peak MB':>9}")
        for tests in 10_000 // SHRINK, 100_000 // SHRINK:
            write_report(folder / "report.xml", tests)
            seconds, peak = measure("reports", folder / "report.xml")
            print(f"{f'JUnit, {tests:,} tests':34}{seconds:8.2f}{peak:9.0f}")
        for megabytes in 50 / SHRINK, 500 / SHRINK:
            write_log(folder / "job.log", megabytes)
            seconds, peak = measure("reports", folder / "job.log")
            print(f"{f'log, {megabytes:g} MB':34}{seconds:8.2f}{peak:9.0f}")


if __name__ == "__main__":
    main()
