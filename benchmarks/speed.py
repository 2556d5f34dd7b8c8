"""flakebot beside the alternatives, as whole-process wall time. `make bench ARGS=tiny` runs one part."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from unittest.mock import patch

from benchmarks import projects
from benchmarks.rig import environment, flakebot, on_all_cores, peak_memory, race, row, timed, until_it_says
from tests.cases.case import TEST
from tests.cases.catalogue import CASES
from tests.support.projects import Project

TINY = "import random\n\ndef test_it():\n    assert random.random() > 0.01\n"
SKLEARN = """
import numpy as np
from sklearn.linear_model import LinearRegression

def test_it():
    x = np.random.randn(50, 3)
    assert LinearRegression().fit(x, x.sum(1) + np.random.randn(50)).score(x, x.sum(1)) > 0.85
"""
SLOW = "import time\nimport coin\n\ndef test_it():\n    time.sleep({})\n    assert not coin.flip()\n"
COIN = "import random\n\ndef flip():\n    return random.random() < {}\n"
RUST = {
    "Cargo.toml": '[package]\nname = "tiny"\nversion = "0.1.0"\nedition = "2021"\n',
    ".gitignore": "target\nCargo.lock\n",
    "src/lib.rs": "#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n",
}
# The fastest way to run either plugin: nothing printed, captured, cached or logged.
LEAN = ["-qq", "-s", "--tb=no", "-rN", "-p", "no:cacheprovider", "-p", "no:logging", "-p", "no:warnings"]


def soak(test, runs, *options):
    return flakebot("soak", test, "--runs", runs, "--json", *options)


def checked(result, runs):
    seconds, out = result
    assert {result["head"]["runs"] for result in json.loads(out)["results"]} == {runs}, out
    return seconds


def with_plugins(*packages):
    return environment("pytest", "pytest-flakefinder", "pytest-repeat", *packages)


def repeats(work, files, runs, python, folder, test=TEST):
    Project(folder, {**files, ".gitignore": "__pycache__\n"})
    pytest = [python, "-m", "pytest", *LEAN, "test_it.py"]
    others = {
        "pytest-flakefinder": [*pytest, "--flake-finder", f"--flake-runs={runs}"],
        "pytest-repeat": [*pytest, f"--count={runs}"],
    }
    command = soak(test, runs, "--python", python)
    ours, *theirs = race(folder, 3, command, *others.values())
    for name, (seconds, _) in zip(others, theirs, strict=True):
        row(work, checked(ours, runs), name, seconds)
    each = peak_memory(command, folder) / len(os.sched_getaffinity(0))
    theirs = peak_memory(others["pytest-repeat"], folder)
    print(f"  {each:.0f} MB for each job; pytest-repeat {theirs:.0f} MB", file=sys.stderr)


def tiny(folder, _):
    repeats("20,000 runs of a tiny test", {"test_it.py": TINY}, 20_000, with_plugins(), folder)


def sklearn(folder, _):
    python = with_plugins("scikit-learn")
    repeats("5,000 runs of a scikit-learn test", {"test_it.py": SKLEARN}, 5000, python, folder)


def django(folder, _):
    python = with_plugins("django", "pytest-django")
    repeats("1,000 runs of a Django database test", projects.DJANGO, 1000, python, folder)


def suite(folder, _):
    python, work = with_plugins("django", "pytest-django"), f"20 runs of {projects.SUITE_TESTS} Django tests"
    repeats(work, projects.SUITE, 20, python, folder, "test_it.py")


def torch(folder, _):
    """With the PyTorch of `make torch`, and the plugins that the tests use."""
    variables = {
        "PYTHONPATH": str(Path(sys.prefix, "plugins")),
        "PYTEST_PLUGINS": "pytest_flakefinder,pytest_repeat",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    with patch.dict(os.environ, variables):
        repeats("200 runs of a PyTorch test", projects.TORCH, 200, sys.executable, folder)


def regression(folder, _):
    python = with_plugins("django", "pytest-django")
    Project(folder, {**projects.REGRESSION[0], ".gitignore": "__pycache__\n"}, projects.REGRESSION[1])
    triage = flakebot("triage", TEST, "--base", "HEAD~1", "--python", python)
    ((plain, _),) = race(folder, 3, [python, "-m", "pytest", TEST])
    verdict, whole = min(until_it_says("at fault", triage, folder) for _ in range(3))
    row("The verdict on a plain regression in Django", verdict, "5 plain runs", 5 * plain)
    row("Its whole report", whole, "5 plain runs", 5 * plain)


def fork(folder, _):
    python = environment("pytest")
    Project(folder, {"test_it.py": TINY, ".gitignore": "__pycache__\n"})
    forked = soak(TEST, 2000, "--python", python, "--isolation", "fork")
    ours, theirs = race(folder, 3, forked, on_all_cores(f"{python} -m pytest -q {TEST}", 50))
    row("2,000 forked trials", checked(ours, 2000), "fresh pytest processes (50, times 40)", 40 * theirs[0])


def rust(folder, _):
    Project(folder, RUST)
    build, out = timed(["cargo", "test", "--no-run", "--message-format=json"], folder)
    binary = next(filter(None, (json.loads(line).get("executable") for line in out.splitlines())))
    ours, theirs = race(folder, 3, soak("adds", 10_000), on_all_cores(f"{binary} --exact adds", 10_000))
    row("10,000 runs of a Rust test", checked(ours, 10_000), "a build and a shell loop", build + theirs[0])


def help_text(folder, _):
    pytest = Path(environment("pytest")).with_name("pytest")
    ours, theirs = race(folder, 20, flakebot("--help"), [pytest, "--version"])
    row("`flakebot --help`", ours[0], "`pytest --version`", theirs[0])


def flaky_projects(folder, cases):
    """Ours, or those in a folder of `NAME/case.toml` and `NAME/base/`."""
    if not cases:
        for case in (case for case in CASES if case.verdict == "flake" and not case.needs):
            yield case.project(folder / case.name).folder, case.test
    for path in sorted(cases.glob("*/case.toml")) if cases else ():
        case = tomllib.loads(path.read_text())
        if case["verdict"] == "flake" and ".py::" in case["test"] and "pins" not in case:
            home = folder / path.parent.name
            files = {
                str(f.relative_to(path.with_name("base"))): f.read_text()
                for f in path.parent.glob("base/**/*.py")
            }
            yield Project(home, files, {"NOTES": "changed\n"}).folder, case["test"]


def diagnose(folder, options):
    ours_python = environment("pytest", "numpy", python=options.python312)
    theirs_python = environment("pytest", "numpy", "pytest-flakedoctor[interleave]", python=options.python312)
    times = []
    for home, test in flaky_projects(folder, options.cases):
        ours, out = timed(
            flakebot("triage", test, "--base", "HEAD~1", "--python", ours_python, "--json"), home
        )
        theirs, said = timed([theirs_python, "-m", "pytest", test, "--doctor", "--doctor-budget=60"], home)
        diagnosis = said.partition("DIAGNOSIS")[2].partition("\n")[0].strip()
        causes = json.loads(out)["results"][0]["causes"]
        print(
            f"  {home.name}: {ours:.1f} s {causes}; flakedoctor {theirs:.1f} s ({diagnosis})", file=sys.stderr
        )
        times.append((ours, theirs))
    ours, theirs = map(statistics.median, zip(*times, strict=True))
    row(f"Median triage of {len(times)} flaky cases", ours, "pytest-flakedoctor", theirs)


def bisect(folder, _):
    """git-bayesect runs a process for each trial, so it is given up once it has taken 12 times as long."""
    python, good, culprit = environment("pytest", "git_bayesect"), "HEAD~199", 137
    test = "import coin\nimport version\n\ndef test_it():\n    assert not coin.flip()\n"
    first = {"test_it.py": test, "coin.py": COIN.format(0), "version.py": "", ".gitignore": "__pycache__\n"}
    project = Project(folder, first)
    for n in range(1, 200):
        project.commit({"version.py": f"N = {n}\n", "coin.py": COIN.format(0.02 * (n >= culprit))})
    wanted = project.git("rev-parse", f"HEAD~{199 - culprit}").strip()
    ours, out = timed(flakebot("bisect", TEST, "--good", good, "--python", python, "--json"), folder)
    assert json.loads(out)["results"][0]["first_bad"] == wanted, out

    bayesect = Path(python).with_name("git-bayesect")
    timed([bayesect, "start", "--old", good], folder)
    # Two commits can give a file the same size and time, which would leave its bytecode stale.
    run = [bayesect, "run", "env", "PYTHONDONTWRITEBYTECODE=1", python, "-m", "pytest", *LEAN, TEST]
    theirs, _ = timed(["timeout", "--signal=INT", 12 * ours, *run], folder)
    row("Bisecting 200 commits for a rise from 0% to 2%", ours, "`git bayesect run`", theirs)
    print(f"  The culprit is {wanted[:10]}.\n{timed([bayesect, 'status'], folder)[1]}", file=sys.stderr)


def slow(folder, _):
    """The test sleeps, so its jobs fit on any machine. A fixed 30 runs a side is 60 trials."""
    python, running = environment("pytest"), {}
    for base, head in ((0, 1), (0.05, 0.7), (0.3, 0.3)):
        home, log = folder / f"{base}-{head}", folder / f"{base}-{head}.log"
        test = SLOW.format(10).replace("    time", f"    open({str(log)!r}, 'a').write('.')\n    time")
        Project(
            home,
            {"test_it.py": test, "coin.py": COIN.format(base)},
            {"coin.py": COIN.format(head), "NOTES": "-"},
        )
        argv = flakebot(
            "triage", TEST, "--base", "HEAD~1", "--python", python, "--budget", "240", "--jobs", "4"
        )
        running[base, head, log] = subprocess.Popen(
            [*argv, "--seed", "1", "--json"], cwd=home, stdout=subprocess.PIPE
        )
    for (base, head, log), process in running.items():
        result = json.loads(process.communicate()[0])["results"][0]
        compared = result["head"]["runs"] + result["base"]["runs"]
        print(
            f"A 10 s test that fails {base:.0%} on base and {head:.0%} on head: `{result['verdict']}` from "
            f"{compared} trials; {log.stat().st_size} with cause and repro, in {result['seconds']:.0f} s"
        )


def memory(folder, _):
    Project(folder, {"test_it.py": TINY})
    argv = flakebot("soak", TEST, "--runs", "1000000", "--python", environment("pytest"), "--json")
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(argv, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max(peak, int(status.partition("VmHWM:")[2].partition("kB")[0] or 0))
            time.sleep(0.5)
    seconds = time.perf_counter() - started
    print(f"A million trials: {seconds:.0f} s, and {peak / 1024:.0f} MB in flakebot's process")


PARTS = {
    "tiny": tiny,
    "sklearn": sklearn,
    "django": django,
    "suite": suite,
    "torch": torch,
    "regression": regression,
    "fork": fork,
    "rust": rust,
    "help": help_text,
    "diagnose": diagnose,
    "bisect": bisect,
    "slow": slow,
    "memory": memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=" ".join(PARTS))
    parser.add_argument("--cases", type=Path, help="a folder of cases to diagnose, in place of tests/cases")
    parser.add_argument("--python312", default=shutil.which("python3.12"), help="for pytest-flakedoctor")
    options = parser.parse_args()
    print("| Work | flakebot | Against | Theirs | Ratio |\n|---|---|---|---|---|")
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch), options)
