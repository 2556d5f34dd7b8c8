"""How fast reports and logs are read, and a Rust soak beside a shell loop. `--quick` is a smoke test."""

import os
import shutil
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


def measure(*args: object, cwd: Path | None = None) -> tuple[float, float]:
    """Seconds and peak megabytes of a whole flakebot command, start-up included."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "flakebot", *map(str, args), "--json"]
    process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"{command} ended with {process.returncode}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def rust_soak(folder: Path, runs: int) -> None:
    """Each rate is that of the second half of the runs, so that neither counts its build."""
    (folder / "src").mkdir(parents=True)
    (folder / "Cargo.toml").write_text('[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n')
    (folder / "src/lib.rs").write_text("#[test] fn adds() { assert_eq!(1 + 1, 2); }")
    (folder / ".gitignore").write_text("target")
    subprocess.run("git init -q && cargo test -q --no-run", shell=True, cwd=folder, check=True)
    binary = next(path for path in folder.glob("target/debug/deps/demo-*") if not path.suffix)
    cores = len(os.sched_getaffinity(0))

    def shell(count: int) -> float:
        loop = f"(for i in $(seq {count // cores}); do {binary} --exact adds >/dev/null || exit; done) & "
        began = time.perf_counter()
        subprocess.run(["bash", "-c", loop * cores + "wait"], check=True)
        return time.perf_counter() - began

    def soak(count: int) -> float:
        return measure("soak", "adds", "--runs", count, cwd=folder)[0]

    for name, run in (f"bash loops on {cores} cores", shell), ("flakebot soak", soak):
        print(f"{name:34}{runs / max(run(2 * runs) - run(runs), 1e-3):8,.0f} trials/s")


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
        if shutil.which("cargo"):
            rust_soak(folder / "crate", 20_000 // SHRINK)


if __name__ == "__main__":
    main()
