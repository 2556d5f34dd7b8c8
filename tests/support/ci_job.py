"""A checkout as CI makes it, with one commit, and `flakebot run` in it."""

import json
from dataclasses import dataclass

from tests.support.projects import Project

# Our own CI sets some of these.
NO_CI = dict.fromkeys(
    [
        "CI",
        "GITHUB_ACTIONS",
        "GITEA_ACTIONS",
        "GITHUB_EVENT_PATH",
        "GITHUB_REF",
        "GITHUB_SHA",
        "GITHUB_SERVER_URL",
        "GITHUB_API_URL",
        "GITHUB_RUN_ATTEMPT",
        "GITHUB_BASE_REF",
        "GITLAB_CI",
        "JENKINS_URL",
        "GITHUB_STEP_SUMMARY",
    ],
    "",
)
ADD = {
    "calc.py": "def add(a, b):\n    return a + b\n",
    "test_calc.py": "from calc import add\ndef test_add():\n    assert add(2, 3) == 5\n",
}
HARMLESS, SUBTRACT = ({"calc.py": f"def add(a, b):\n    return {text}\n"} for text in ("b + a", "a - b"))


def unlucky(rate=0.2, fails="assert add(luck, 0) >= RATE"):
    """A test that fails the first time that it ever runs, and after that at this rate."""
    return f"""
    import os, pathlib, random
    from calc import add
    RATE = {rate}
    def test_a():
        seen = pathlib.Path(os.environ["OUTSIDE"], "seen")
        luck = random.random() if seen.exists() else -1
        seen.touch()
        {fails}
    """


FLAKY = {**ADD, "test_a.py": unlucky()}


@dataclass
class Step:
    status: int
    out: str
    err: str
    report: dict
    summary: str

    @property
    def verdicts(self):
        return {each["test"].split("::")[-1]: each["verdict"] for each in self.report["results"]}

    @property
    def gaps(self):
        return " ".join(gap["missing"] for gap in self.report["step"]["gaps"])

    @property
    def reruns(self):
        return self.report["step"]["reruns"]


class Job:
    def __init__(self, folder, base, change=None):
        """The branch `change` lays its files over `main`."""
        self.folder = folder
        self.origin = Project(
            folder / "origin", {".gitignore": "__pycache__\n.pytest_cache\ntarget\n", **base}
        )
        if change is not None:
            self.origin.git("checkout", "-qb", "change")
            self.origin.commit(change)
            self.origin.git("checkout", "-q", "main")
        self.work = None

    def check_out(self, ref="change"):
        self.work = Project(self.folder / "work")
        self.work.git("remote", "add", "origin", self.origin.folder.as_uri())
        self.work.git("fetch", "-q", "--depth=1", "origin", ref)
        self.work.git("checkout", "-q", "--detach", "FETCH_HEAD")
        return self.work

    def run(self, *command, options=(), plugins=False, **variables):
        """Without `plugins`, only a bare pytest is recorded."""
        report, summary = self.folder / "report.json", self.folder / "summary.md"
        summary.write_text("")
        env = NO_CI | {"CI": "true", "GITHUB_BASE_REF": "main", "GITHUB_STEP_SUMMARY": str(summary)}
        env |= {
            "OUTSIDE": str(self.folder),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "" if plugins else "1",
            **variables,
        }
        # The plugins of our own tests would only slow the project down.
        env["PYTEST_ADDOPTS"] = "-p no:hypothesispytest -p no:anyio"
        arguments = (
            "run",
            "--seed",
            1,
            "--budget",
            180,
            "--report",
            report,
            *options,
            "--",
            *(command or ["pytest"]),
        )
        ran = (self.work or self.check_out()).flakebot(*arguments, env=env, few_trials=True)
        assert report.exists(), ran.err
        return Step(ran.status, ran.out, ran.err, json.loads(report.read_text()), summary.read_text())
