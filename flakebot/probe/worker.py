"""A worker's outermost process, which outlives the test runner and cleans up after it.

The first request sets it up. If that holds a request for a trial, the trial runs in the process that
collected the tests, as it would in CI. Otherwise that process forks for each later request.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from . import failures
from .channel import Channel
from .footprint import Footprint
from .patching import Context
from .project import ProjectCode
from .redirect import redirect
from .seeding import Seeding
from .supervise import Supervisor


def main(reply_fd: int) -> None:
    channel = Channel(reply_fd)
    setup = channel.receive()
    if setup is None:
        return
    os.makedirs(os.environ["TMPDIR"], exist_ok=True)
    project = ProjectCode(setup["tree"])
    request = setup["request"]
    keeper = Supervisor(channel, interruptible=bool(request))
    ending = keeper.run(lambda: _run(channel, project, setup, keeper))
    if ending.returned is not None:
        channel.send({"refused": ending.returned})
    else:
        channel.send(failures.from_ending(ending, request["test"] if request else "", project))
    if setup.get("django"):
        from .unittest_session import remove_leftovers

        remove_leftovers(setup)
    os._exit(0)


def _run(channel: Channel, project: ProjectCode, setup: dict[str, Any], keeper: Supervisor) -> str:
    """Returns only if the runner gives up before it can run a test."""
    setup["foreign"] = redirect(setup["origin"], setup["tree"]) if setup["origin"] else []
    footprint = Footprint(setup["tree"], setup["origin"], setup["watched"])
    if setup["prelude"] is not None:
        from .ambient.hooks import install

        install(project, setup["prelude"])
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # As under pytest's capture.
    if "program" in setup:
        from .unittest_session import UnittestSession

        context = Context(project, Seeding(project, setup["startup_seed"]))
        return UnittestSession(channel, context, setup, keeper, footprint).run()
    try:
        import pytest
    except ImportError:
        return "no-pytest"
    if int(pytest.__version__.split(".")[0]) < 7:
        return "old-pytest"

    from .comparisons import expose_comparisons
    from .session import SessionPlugin

    expose_comparisons()
    context = Context(project, Seeding(project, setup["startup_seed"]))
    sys.argv[:] = ["pytest", *setup["args"]]
    pytest.main(setup["args"], plugins=[SessionPlugin(channel, context, setup, keeper, footprint)])
    sys.stdout.flush()
    sys.stderr.flush()
    return "pytest"
