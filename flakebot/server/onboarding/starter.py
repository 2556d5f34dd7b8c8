"""The first `.flakebot.toml` of a repository."""

import json
import re
from collections.abc import Callable, Sequence

from flakebot.ci.workflows import TestJob, Variant
from flakebot.model.question import NEXTEST
from flakebot.settings.project import Environment, ProjectSettings
from flakebot.settings.toml import Section

Guess = Callable[[Environment], Sequence[str]]

HEADER = """\
# flakebot reads this file from the default branch. Every setting is optional, and one that is
# commented out shows its default. For an editor, `flakebot init --schema` prints the JSON Schema.
"""
ENVIRONMENTS = """\
# An environment is where a CI job ran. Evidence from one never excuses a failure in another,
# and a failure in a job that none covers is reported as an `error`.
"""
UNMAPPED = """\
# With no environments, each Linux job is one, on the Python version in its name.
# To say more, such as how to install the project:
#
# [environments.linux]
# jobs = ["test (*)"]
"""
PROFILES = """\
# A profile is a named set of conditions, for `--profile` and `/bot soak`.
# Built in: quick, default, contention and nightly. For one of your own:
#
# [profiles.busy]
# runs = 2000
# load = 4
"""
FOR_JAVASCRIPT = """\
# Jest and Vitest take seconds to start and to compile, so the usual 60 seconds are often too few.
[profiles.default]
budget = 120
"""


def starter(jobs: Sequence[TestJob], guess_setup: Guess) -> str:
    """`guess_setup` gives the commands with which the bot would install an environment."""
    tables: dict[str, str] = {}
    # A mapping that left out the jobs of a computed matrix would turn their failures into errors.
    if all(job.variants is not None for job in jobs):
        covered, others = set(), not_run_here(jobs)
        pairs = [(job, variant) for job in jobs for variant in job.variants or ()]
        # The first environment that matches a job takes it, so a wildcard must not stand before a plain name.
        for job, variant in sorted(pairs, key=lambda pair: "*" in pair[1].names[0]):
            if variant.names[0] not in others and variant.names not in covered:
                covered.add(variant.names)
                name = _unused(_slug(variant.names[0]) or _slug(job.key) or "tests", tables)
                tables[name] = _environment(name, job, variant, guess_setup)
    parts = [ENVIRONMENTS, *tables.values()] if tables else [UNMAPPED + _setup(guess_setup(Environment()))]
    sections = [_defaults(name, table) for name, table in ProjectSettings() if isinstance(table, Section)]
    longer = [FOR_JAVASCRIPT] if any(job.runner == "node" for job in jobs) else []
    return "\n".join([HEADER, *parts, *sections, *longer, PROFILES])


def not_run_here(jobs: Sequence[TestJob]) -> list[str]:
    """The jobs on other systems, and those whose names would take one of them in."""
    variants = [variant for job in jobs for variant in job.variants or ()]
    foreign = {variant.names[0] for variant in variants if not variant.on_linux}
    alike = (v for v in variants if any(map(Environment(jobs=v.names).covers, foreign)))
    return list(dict.fromkeys(variant.names[0] for variant in alike))


def _environment(name: str, job: TestJob, variant: Variant, guess_setup: Guess) -> str:
    settings = {
        "jobs": variant.names,
        "runner": job.runner,
        "root": variant.root if variant.root != "." else None,
        "python": variant.installs.python,
        "tox": variant.installs.tox,
        "conda": variant.installs.conda,
        "labels": ["arm64"] if re.search(r"\barm(64)?\b|aarch64", variant.machine, re.IGNORECASE) else None,
        "extra_setup": variant.installs.commands,
        "command": job.command if job.runner == "command" else None,
    }
    given = {key: value for key, value in settings.items() if value}
    lines = [f"[environments.{name}]", *(f"{key} = {_toml(value)}" for key, value in given.items())]
    if job.runner == "unittest" and (module := re.search(r"--settings[= ]([\w.]+)(\s|$)", job.command)):
        lines.append(f"env = {{ DJANGO_SETTINGS_MODULE = {_toml(module[1])} }}")
    if job.runner == "cargo" and "nextest" in job.command:
        lines += (f"env = {{ {name} = {_toml(value)} }}" for name, value in NEXTEST.items())
    if job.runner == "command":
        lines.append('# junit = "junit.xml"  # The report that the command writes.')
    if re.search(r"gpu|cuda|self-hosted", variant.machine, re.IGNORECASE):
        lines.append('# executor = "ci"  # Set this to run trials on the same runners as the job.')
    return "\n".join(lines) + "\n" + _setup(guess_setup(Environment.model_validate(given)))


def _setup(commands: Sequence[str]) -> str:
    return f"# setup = {_toml(commands)}\n"


def _defaults(name: str, section: Section) -> str:
    lines = [f"[{name}]"]
    for key, field in type(section).model_fields.items():
        if getattr(section, key) is None:
            continue  # TOML cannot write it.
        about = f"  # {field.description.splitlines()[0]}" if field.description else ""
        lines.append(f"# {key} = {_toml(getattr(section, key))}{about}")
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too, but for one character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text.lower()))[:60]


def _unused(name: str, taken: dict[str, str]) -> str:
    return f"{name}-{len(taken) + 1}" if name in taken else name
