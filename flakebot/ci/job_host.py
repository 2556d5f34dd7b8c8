"""Reading a job's `container`, `services` and `env`."""

import re
import shlex
from typing import Any

from flakebot.ci.expressions import Facts, known_text
from flakebot.ci.shapes import items, text
from flakebot.model.job_host import WORKSPACE, JobHost, Service
from flakebot.settings.toml import table

# These name the runner's own folders and tools, or would work against the bot's way of installing.
NOT_TAKEN = re.compile(
    r"PATH|HOME|TMPDIR|VIRTUAL_ENV|CARGO_(HOME|TARGET_DIR)|GO(PATH|MODCACHE|CACHE)|RUSTC_WRAPPER|FLAKEBOT_\w*"
    r"|UV_(?!\w*INDEX|TORCH)\w*|\w*_CACHE_(DIR|FOLDER)|POETRY_VIRTUALENVS_\w*|NODE_ENV"
)
PUBLISHED = re.compile(r"job\.services\.[\w-]+\.ports(?:\[\s*'?(\d+)'?\s*]|\.(\d+))")
PORT = re.compile(r"(?:[\d.]+:)??(?:(\d{1,5}):)?(\d{1,5})(?:/tcp)?")
SECRET = re.compile(r"\bsecrets\.\w+")
STAND_IN = "flakebot-password"


def read_host(workflow: dict[str, Any], job: dict[str, Any], step: dict[str, Any], facts: Facts) -> JobHost:
    """A variable whose value only the forge knows, such as a secret, is left out."""
    listed = table(job, "services")
    # A throwaway service's password only has to be the same on both sides.
    passwords = (text(env, key) for each in listed for env in [table(listed, each, "env")] for key in env)
    facts = {
        **facts,
        **{name.lower(): STAND_IN for value in passwords for name in SECRET.findall(value)},
        "github.workspace": WORKSPACE,
        "gitea.workspace": WORKSPACE,
    }
    env = _variables(table(workflow, "env"), facts)
    env |= _variables(table(job, "env"), _with(env, facts))
    services = tuple(filter(None, (_service(name, listed[name], _with(env, facts)) for name in listed)))
    published = {inner: outer for each in services for outer, inner in each.ports}

    def with_ports(value: str) -> str:
        return PUBLISHED.sub(lambda at: f"'{published.get(port := int(at[1] or at[2]), port)}'", value)

    env |= _variables(table(job, "container", "env"), _with(env, facts))
    own = table(step, "env")
    env |= _variables({key: with_ports(text(own, key)) for key in own}, _with(env, facts))
    taken = {name: value for name, value in env.items() if not NOT_TAKEN.fullmatch(name)}
    return JobHost(_image(job.get("container"), _with(env, facts)) or None, services, taken)


def _service(name: str, given: Any, facts: Facts) -> Service | None:
    """None for one with an empty image, which is how a matrix switches it off."""
    if not (image := _image(given, facts)):
        return None
    given = table(given)
    options = _options(known_text(text(given, "options"), facts) or "")
    ports = (known_text(each, facts) or "" for each in items(given.get("ports")) if isinstance(each, str))
    pairs = ((int(at[1] or at[2]), int(at[2])) for each in ports if (at := PORT.fullmatch(each)))
    env = dict(each.split("=", 1) for flag, each in options if flag in ("-e", "--env") and "=" in each)
    entrypoint = text(given, "entrypoint") or dict(options).get("--entrypoint")
    command = given.get("command") or given.get("cmd")  # The second is Gitea's.
    words = _words(command) if isinstance(command, str) else [w for w in items(command) if isinstance(w, str)]
    return Service(
        name,
        image,
        env | _variables(table(given, "env"), facts),
        tuple(pair for pair in pairs if all(0 < port < 65536 for port in pair)),
        dict(options).get("--health-cmd", ""),
        (entrypoint,) if entrypoint else None,
        tuple(known_text(word, facts) or word for word in words) or None,
    )


def _image(given: Any, facts: Facts) -> str:
    """A name that cannot be worked out stays as it was written, for the error to show."""
    written = given.strip() if isinstance(given, str) else text(table(given), "image")
    known = known_text(written, facts)
    return written if known is None else known.strip()


def _options(line: str) -> list[tuple[str, str]]:
    words = _words(line)
    return [
        (word.partition("=")[0], word.partition("=")[2] if "=" in word else following)
        for word, following in zip(words, [*words[1:], ""], strict=False)
        if word.startswith("-")
    ]


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:
        return []


def _variables(given: dict[str, Any], facts: Facts) -> dict[str, str]:
    values = {name: known_text(value, facts) for name, value in given.items() if isinstance(value, str)}
    return {
        name: value
        for name, value in values.items()
        if value is not None and "\0" not in value and re.fullmatch(r"[\w.-]+", name)
    }


def _with(env: dict[str, str], facts: Facts) -> Facts:
    return {**facts, **{f"env.{name.lower()}": value for name, value in env.items()}}
