"""Finding the jobs that run tests in a workflow file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import yaml

from flakebot.ci.installs import Installs, read_installs
from flakebot.ci.job_host import read_host
from flakebot.ci.matrix import MatrixCell, expand, plain_axes
from flakebot.ci.shapes import items, text
from flakebot.forges.values import Kind
from flakebot.model.errors import UserError
from flakebot.model.job_host import JobHost
from flakebot.settings.toml import table

MAX_BYTES = 512 * 1024

# The first that matches a command decides. None leaves the runner to be detected from the project's files.
RUNNERS: dict[str, str | None] = {
    r"(?<![\w-])py\.?test(?![\w.-])": "pytest",
    r"-m +unittest\b|\b(manage\.py|django(-admin)?) +test\b": "unittest",
    r"\bcargo +(\+\S+ +)?(test|nextest +run|llvm-cov)\b": "cargo",
    r"\b(go +test|gotestsum)(\s|$)": "go",
    r"(^|\s|\.bin/)(vitest|jest|node +(-\S+ +)*--test)(\s|$)": "node",
    r"\b(ctest|(npm|yarn|pnpm)( +(run|-r|--recursive|-ws|--workspaces))* +test)\b": "command",
    r"(?<![\w-])(tox|nox|(make|just|hatch|pdm|poe|pixi|spin)( +run)? +\S{0,20}test\w*)(\s|$)": None,
}
COMMAND_END = re.compile(r"\n|(?:&&|;)(?![^{}\n]{0,500}}})")
NOT_A_RUN = re.compile(r"^\s*(#|echo\b)|\b(install|add|sync)\s")
WRITES_REPORT = re.compile(r"junit|xunit|nextest", re.IGNORECASE)
NOT_LINUX = re.compile(r"windows|macos", re.IGNORECASE)


@dataclass(frozen=True)
class Variant:
    """One job of a matrix, as the forge shows it."""

    names: tuple[str, ...]
    root: str
    machine: str
    installs: Installs
    host: JobHost

    @property
    def on_linux(self) -> bool:
        return not NOT_LINUX.search(self.machine)


@dataclass(frozen=True)
class TestJob:
    file: str
    key: str
    runner: str | None
    command: str
    variants: tuple[Variant, ...] | None
    """None when the matrix is computed during the run."""
    whole: Variant
    """What is known without the matrix."""
    axes: tuple[str, ...] | None
    writes_report: bool
    uploader: str | None
    """The action that uploads its reports, such as `actions/upload-artifact@v4`."""


class _AsShown(yaml.BaseLoader):
    """Every scalar as text, the way a forge puts it in a job's name: 2.0 is `2` unless it is in quotes."""

    def construct_scalar(self, node: Any) -> Any:
        shown = super().construct_scalar(node)
        is_number = node.style is None and re.fullmatch(r"\d+\.\d+", str(shown))
        return str(shown).rstrip("0").rstrip(".") if is_number else shown


def load_workflow(content: bytes, file: str) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise UserError(f"{file} is larger than the limit of {MAX_BYTES // 1024} KiB")
    try:
        return table(yaml.load(content, _AsShown))
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None


def read_workflow(content: bytes, file: str, forge: Kind) -> list[TestJob]:
    workflow = load_workflow(content, file)
    found = (_job(file, key, table(job), workflow, forge) for key, job in table(workflow, "jobs").items())
    return [job for job in found if job]


def _job(file: str, key: str, job: dict[str, Any], workflow: dict[str, Any], forge: Kind) -> TestJob | None:
    steps = [_unwrapped(table(step)) for step in items(job.get("steps"))]
    if not (found := next(test_commands(steps), None)):
        return None
    step, command, runner = found
    defaults = (text(table(each, "defaults", "run"), "working-directory") for each in (job, workflow))
    root = text(step, "working-directory") or next(filter(None, defaults), ".")
    so_far = steps[: steps.index(step) + 1]
    runs_on = job.get("runs-on")
    labels = items(runs_on.get("labels") if isinstance(runs_on, dict) else runs_on)
    machine = " ".join(label for label in labels if isinstance(label, str))
    # A workflow that another one calls has its jobs shown under the caller's name.
    prefixes = ("", "* / ") if "workflow_call" in (workflow.get("on") or ()) else ("",)

    def variant(cell: MatrixCell) -> Variant:
        names = tuple(p + name for p in prefixes for name in cell.names(text(job, "name") or key, forge))
        facts = {**cell.facts(), "runner.os": "Linux"}
        host = read_host(workflow, job, step, facts)
        installs = read_installs(so_far, command, dict(host.env), facts)
        return Variant(names, _inside(cell.fill(root)), cell.fill(machine), installs, host)

    cells = expand(table(job, "strategy").get("matrix"))
    uploads = (s for s in steps if "upload-artifact" in text(s, "uses"))
    reports = (s for s in uploads if re.search(r"junit|\.xml|report|result", text(table(s, "with"), "path")))
    return TestJob(
        file,
        key,
        runner,
        command,
        variants=None if cells is None else tuple(map(variant, cells)),
        whole=variant(MatrixCell({})),
        axes=plain_axes(cells),
        writes_report=any(WRITES_REPORT.search(text(each, "run")) for each in steps),
        uploader=next((text(each, "uses") for each in reports), None),
    )


def uses_flakebot(step: dict[str, Any]) -> bool:
    return "flakebot" in text(step, "uses").lower()


def _unwrapped(step: dict[str, Any]) -> dict[str, Any]:
    """flakebot's action takes `run` and `working-directory` as inputs."""
    return step | table(step, "with") if uses_flakebot(step) else step


def test_commands(steps: list[dict[str, Any]]) -> Iterator[tuple[dict[str, Any], str, str | None]]:
    for step in steps:
        for command in COMMAND_END.split(text(step, "run").replace("\\\n", " ")):
            for pattern, runner in RUNNERS.items():
                if re.search(pattern, command) and not NOT_A_RUN.search(command):
                    yield step, " ".join(command.split()), runner


def runs_tests(command: str) -> bool:
    return any(re.search(pattern, command) for pattern in RUNNERS) and not NOT_A_RUN.search(command)


def _inside(folder: str) -> str:
    path = PurePosixPath(folder)
    return "." if path.is_absolute() or ".." in path.parts or "*" in folder else str(path)
