"""Which environment a CI job ran in."""

import re
from collections.abc import Sequence

from flakebot.ci.installs import python_named
from flakebot.ci.workflows import TestJob, Variant
from flakebot.model.errors import CannotRun
from flakebot.model.job_host import JobHost
from flakebot.settings.project import FILE_NAME, Environment, ProjectSettings

DEFAULT = "default"
ELSEWHERE = "A job that the bot cannot run can triage itself: put `flakebot run --` before its test command."

_NOT_LINUX = re.compile(r"(?<![a-z])(windows|win32|win64|msvc|macos|osx|darwin)(?![a-z])", re.IGNORECASE)
_PYTHON = re.compile(r"(pypy-?)?(?<![\d.])3\.\d{1,2}(?!\d)(t\b)?", re.IGNORECASE)


def environment_of(project: ProjectSettings, job: str) -> str | None:
    """The name of the first environment that covers the job.

    Without a mapping, each job is an environment of its own, so that none excuses another.
    """
    if project.environments:
        return next((name for name, each in project.environments.items() if each.covers(job)), None)
    if _NOT_LINUX.search(job):
        return None
    return DEFAULT if job == "test" else job


def same_environment(project: ProjectSettings, one: tuple[str, str], other: tuple[str, str]) -> bool:
    """For two jobs, each as its workflow and its name. Stored environments may be from other settings."""
    name = environment_of(project, one[1])
    mapped_alike = bool(project.environments) and name == environment_of(project, other[1])
    return name is not None and (one == other or mapped_alike)


def environment_named(project: ProjectSettings, name: str) -> Environment:
    if name in project.environments:
        return project.environments[name]
    if project.environments:
        # History from before the mapping was written names a job, or the default.
        if mapped := environment_of(project, name):
            return project.environments[mapped]
        raise CannotRun(
            f"`{FILE_NAME}` has no environment `{name}`; it has {', '.join(project.environments)}"
        )
    version = _PYTHON.search(name)
    return Environment(python=python_named(version[0]) if version else None)


def host_of(jobs: Sequence[TestJob], name: str, environment: Environment) -> JobHost:
    """What the workflows give the environment's job. Of several jobs, the first that fits best speaks."""
    variants = [(each, job.variants is None) for job in jobs for each in job.variants or (job.whole,)]
    shown = "test" if name == DEFAULT else name

    def is_named(variant: Variant, computed: bool) -> bool:
        patterns = (*variant.names, *([f"{variant.names[0]} (*)"] if computed else ()))
        return Environment(jobs=patterns).covers(shown)

    def is_covered(variant: Variant, computed: bool) -> bool:
        starts = (each.partition(" (")[0] for each in environment.jobs) if computed else ()
        return any(map(Environment(jobs=(*environment.jobs, *starts)).covers, variant.names))

    # With no mapping an environment covers `*`, and has the name of its job.
    named = [each for each, computed in variants if environment.jobs == ("*",) and is_named(each, computed)]
    covered = [each for each, computed in variants if is_covered(each, computed)]
    if not named and environment.jobs == ("*",) and any(each.host != covered[0].host for each in covered):
        return JobHost()
    fitting = sorted(
        named or covered, key=lambda each: each.names != environment.jobs and "*" in each.names[0]
    )
    return next((each.host for each in fitting if each.on_linux), JobHost())


def first_environment(project: ProjectSettings) -> str:
    """For work that no CI job started."""
    return next(iter(project.environments), DEFAULT)
