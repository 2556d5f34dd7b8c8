"""Gives `flakebot scan`, pytest-randomly and pytest-random-order the same time on the same projects.

A folder is a pytest project, or a case: a `case.toml` with the flaky `test`, its `causes`, the `pins` of its
environment, and either a release (`sdist` or `wheel`) or a folder `base`. Only cases of `test-order` count.

flakebot has found a test once it names that cause. A plugin has once the test has failed and passed.
"""

import argparse
import contextlib
import itertools
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.rig import environment, flakebot, timed
from tests.support.projects import Project

PLUGINS = {
    "pytest-randomly": ["-p", "no:random_order", "--randomly-seed"],
    "pytest-random-order": ["-p", "no:randomly", "--random-order-seed"],
}
PYTEST = [
    "-m",
    "pytest",
    "-q",
    "-rfEp",
    "--tb=no",
    "--color=no",
    "--continue-on-collection-errors",
    "--maxfail=0",
]
OUTCOME = re.compile(r"^(PASSED|FAILED|ERROR) (.+?)(?: - .*)?$", re.MULTILINE)


def source(folder, case, scratch):
    if not case.keys() & {"sdist", "wheel"}:
        return folder / "base" if "test" in case else folder
    pip = [environment("pip"), "-m", "pip", "-q"]
    if "wheel" in case:
        subprocess.run(
            [*pip, "install", "--no-deps", "--target", scratch / "wheel", case["wheel"]], check=True
        )
        return scratch / "wheel"
    only_source = ["--no-deps", "--no-binary", case["sdist"].partition("==")[0]]
    subprocess.run([*pip, "download", *only_source, "-d", scratch / "archive", case["sdist"]], check=True)
    shutil.unpack_archive(next((scratch / "archive").iterdir()), scratch / "sdist")
    return next((scratch / "sdist").iterdir())


def copy_of(tree, to):
    shutil.copytree(tree, to, ignore=shutil.ignore_patterns(".git", ".venv"), copy_function=shutil.copyfile)
    subprocess.run(["chmod", "-R", "u+w", to], check=True)
    return to


def scanned(tree, python, budget):
    Project(tree, {})
    output = timed(flakebot("scan", "--python", python, "--budget", budget, "--json"), tree)[1]
    return {result["test"] for result in json.loads(output)["results"] if "test-order" in result["causes"]}


def shuffled(trees, python, options, budget, wanted):
    """A loop in each tree, after one run in the usual order. They stop once the wanted test is found."""
    passed, failed, ends = set(), set(), time.monotonic() + budget
    seeds = itertools.count()

    def loop(tree):
        with contextlib.suppress(subprocess.TimeoutExpired):
            while (left := ends - time.monotonic()) > 0 and wanted not in passed & failed:
                seed = next(seeds)
                argv = [python, *PYTEST, *([*options, str(seed)] if seed else ["-p", "no:randomly"])]
                done = subprocess.run(argv, cwd=tree, capture_output=True, errors="replace", timeout=left)
                for outcome, test in OUTCOME.findall(done.stdout):
                    (passed if outcome == "PASSED" else failed).add(test)

    with ThreadPoolExecutor(len(trees)) as pool:
        list(pool.map(loop, trees))
    if not passed:
        raise SystemExit(f"no test passed in {trees[0]} with {' '.join(options)}")
    return passed & failed


def compare(folder, case, budget, scratch):
    """The tests that each tool finds."""
    tree, pins, cores = source(folder, case, scratch), case["pins"], len(os.sched_getaffinity(0))
    found = {"flakebot": scanned(copy_of(tree, scratch / "flakebot"), environment(*pins), budget)}
    python = environment(*pins, *PLUGINS)
    for name, options in PLUGINS.items():
        trees = [copy_of(tree, scratch / f"{name}-{core}") for core in range(cores)]
        found[name] = shuffled(trees, python, options, budget, case.get("test"))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--budget", type=float, default=120, help="seconds for each tool on each project")
    parser.add_argument(
        "--pins", nargs="+", default=["pytest", "numpy"], help="packages, where no case names them"
    )
    args = parser.parse_args()
    tools, cases = ["flakebot", *PLUGINS], []
    print(f"| Project | {' | '.join(tools)} |\n|---|---|---|---|")
    for folder in args.folders:
        file = folder / "case.toml"
        case = {"pins": args.pins} | (tomllib.loads(file.read_text()) if file.exists() else {})
        if "test-order" not in case.get("causes", ["test-order"]):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            found = compare(folder, case, args.budget, Path(scratch))
        if "test" in case:
            cases.append([case["test"] in found[tool] for tool in tools])
            cells = ["found" if hit else "missed" for hit in cases[-1]]
        else:
            cells = [f"{len(found[tool])} tests" for tool in tools]
        print(f"| {folder.name} | {' | '.join(cells)} |", flush=True)
    if cases:
        print(f"| Cases | {' | '.join(f'{sum(hits)}/{len(cases)}' for hits in zip(*cases, strict=True))} |")


if __name__ == "__main__":
    main()
