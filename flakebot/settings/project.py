"""A repository's `.flakebot.toml`."""

import fnmatch
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from flakebot.model.profile import BUILT_IN, Profile, unknown_profile
from flakebot.model.trial import Isolation, Order
from flakebot.settings.toml import Section, parse_toml, validate

FILE_NAME = ".flakebot.toml"


def _inside(path: str) -> str:
    parts = PurePosixPath(path)
    if parts.is_absolute() or ".." in parts.parts:
        raise ValueError("must be a path inside the repository")
    return str(parts)


def _names_job(patterns: tuple[str, ...], job: str) -> bool:
    # Brackets are common in job names, so they are not wildcards here.
    return any(fnmatch.fnmatchcase(job.lower(), each.lower().replace("[", "[[]")) for each in patterns)


Inside = Annotated[str, AfterValidator(_inside)]
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class ProfileSettings(Section):
    """What is left out comes from the built-in profile of the same name, or else from `default`."""

    runs: int | None = Field(None, ge=1, le=10_000_000)
    """Trials in a soak."""
    budget: float | None = Field(None, gt=0, le=86_400)
    """Wall-clock seconds for each test."""
    jobs: int | None = Field(None, ge=1, le=1024)
    """Trials at the same time."""
    threads: int | None = Field(None, ge=1, le=1024)
    """The runner's test threads; for pytest, the threads of the numerical libraries."""
    load: int | None = Field(None, ge=0, le=256)
    """CPU burners beside the trials."""
    order: Annotated[Literal["alone", "suite", "shuffled"], AnyCase] | None = None
    """Whether the test runs alone, after the tests that precede it, or in a shuffled suite."""
    isolation: Annotated[Literal["auto", "batch", "fork", "process"], AnyCase] | None = None
    """The cheapest kind of isolation to use."""
    seed: int | None = Field(None, ge=0)
    """Every trial's seeds follow from this one."""
    timeout: float | None = Field(None, gt=0, le=86_400)
    """Seconds after which a trial is a hang."""
    env: dict[str, str] | None = None
    """Variables for the trials."""
    args: tuple[str, ...] | None = None
    """Extra arguments for the runner."""


class Environment(Section):
    """Where a CI job ran, and how to rebuild that place."""

    jobs: tuple[str, ...] = ("*",)
    """Names of CI jobs. `*` and `?` are wildcards."""
    runner: Annotated[Literal["pytest", "unittest", "cargo", "go", "node", "command"], AnyCase] | None = None
    """Detected when left out."""
    root: Inside = "."
    """The project's folder in a monorepo."""
    python: str | None = None
    """The interpreter from which the bot makes the virtual environment, such as `python3.9`."""
    setup: tuple[str, ...] | None = None
    """Shell commands that install the project. Guessed when left out."""
    extra_setup: tuple[str, ...] = ()
    """Shell commands that run after those of `setup`, guessed or not."""
    tox: str | None = None
    """The tox environment whose packages and variables the guessed set-up takes."""
    conda: Inside | None = None
    """A conda environment or lock file, from which the bot makes the environment."""
    env: dict[str, str] = {}
    """Variables for set-up and trials."""
    containers: bool = True
    """Whether the bot uses the `container` and the `services` that the workflow gives the job."""
    command: str | None = None
    """For the `command` runner: shell text that runs the tests."""
    junit: Inside | None = None
    """For the `command` runner: the report that it writes."""
    executor: Annotated[Literal["local", "ci"], AnyCase] = "local"
    """Where trials run: on the bot's workers, or on the repository's own runners."""
    labels: tuple[str, ...] = ()
    """Labels that a worker must carry, such as `gpu`."""
    workflow: str = "flakebot.yml"
    """For the `ci` executor: the workflow file to dispatch."""
    workflow_branch: str | None = None
    """For the `ci` executor: the branch that holds the workflow. The default branch when left out."""

    def covers(self, job: str) -> bool:
        return _names_job(self.jobs, job)


class CiSettings(Section):
    """How the bot reads a workflow's jobs."""

    ignore_jobs: tuple[str, ...] = ()
    """Names of jobs that the status does not count. `*` and `?` are wildcards."""
    rerun_cancelled: bool = True
    """Whether a run is rerun once when proven flakes got its other jobs cancelled, as by `fail-fast`."""

    def ignores(self, job: str) -> bool:
        return _names_job(self.ignore_jobs, job)


class CopySettings(Section):
    """How the command line makes its copies of the checkout."""

    overlay: bool = True
    """Whether tests run in a mount namespace that protects the checkout, where the machine offers one."""
    base_setup: bool = True
    """Whether base gets its own dependencies and builds when the change concerns them."""
    base_python: str | None = None
    """An interpreter that already has base's dependencies."""
    shared: tuple[str, ...] = ()
    """Ignored files and folders that no change affects, so that base may use head's. `*` is a wildcard."""


class IssueSettings(Section):
    mention_owners: bool = False
    """Whether owners from CODEOWNERS are mentioned, and not only named."""
    assign_owners: bool = False
    """Whether a new issue is assigned to the people whom CODEOWNERS names for its test."""
    daily_cap: int = Field(default=5, ge=0, le=100)
    """New issues in 24 hours. The rest go to the digest."""
    bisect: bool = True
    """Whether a new issue gets the commit that began the failure, when that is cheap to find."""
    rerun_flakes: bool = False
    """Whether a run is rerun once when all its failures are proven flakes."""


class NightlySettings(Section):
    enabled: bool = True
    cron: str = "0 3 * * *"
    timezone: str = "UTC"
    budget: float = Field(default=1800, gt=0, le=86_400)
    """Wall-clock seconds for the whole night."""
    fixes: int = Field(default=0, ge=0, le=10)
    """The most pull requests with a proven patch that one night may open."""


class ProjectSettings(Section):
    """Settings that a repository keeps in `.flakebot.toml` on its default branch."""

    profiles: dict[str, ProfileSettings] = {}
    environments: dict[str, Environment] = {}
    ci: CiSettings = CiSettings()
    copies: CopySettings = CopySettings()
    issues: IssueSettings = IssueSettings()
    nightly: NightlySettings = NightlySettings()

    def profile(self, name: str) -> Profile:
        own = {key.lower(): value for key, value in self.profiles.items()}
        name = name.strip().lower()
        if name not in own and name not in BUILT_IN:
            raise unknown_profile(name, {*own, *BUILT_IN})
        start = BUILT_IN.get(name) or self.profile("default")
        changes = own[name].model_dump(exclude_none=True) if name in own else {}
        if "order" in changes:
            changes["order"] = Order(changes["order"])
        if "isolation" in changes:
            changes["isolation"] = None if changes["isolation"] == "auto" else Isolation(changes["isolation"])
        return replace(start, name=name, **changes)


def parse_project(content: bytes, source: str = FILE_NAME) -> ProjectSettings:
    return validate(ProjectSettings, parse_toml(content, source), source)
