"""Seeing through what hides a test's failure from pytest's own report: xfail and retries.

The repro scripts in `runners/pytest/repro.py` see through the same things, by these names.
"""

from __future__ import annotations

import sys
from typing import Any

STRICT = "strict xfail"
"""CI is red when the body passes, so the expected failure is the test's way of passing."""
MARKED = "xfail marker"
CAUGHT = "xfail call"
"""`pytest.xfail()` while an exception is handled, or a plugin that does the same."""
RERUNS = "reruns"
"""A plugin that runs tests its own way, as pytest-rerunfailures and flaky do."""
RETRY = "pytest_retry.retry_plugin"
"""pytest-retry, which runs a test again while its report is made."""
EXAMPLES = "saved examples"
"""Hypothesis's database, from which one failure would be replayed for ever after."""


def expected_failure(item: Any, error: BaseException) -> tuple[str, BaseException] | None:
    """For an xfailed test: the kind of xfail, and the failure behind it. None if there is none to see."""
    # Late, since flakebot's own process reads the names above, and has no pytest.
    import pytest
    from _pytest.skipping import xfailed_key

    if not isinstance(error, pytest.xfail.Exception):
        marker = item.stash.get(xfailed_key, None)
        return (CAUGHT if marker is None else STRICT if marker.strict else MARKED), error
    # pytest fails a test under unittest's `expectedFailure` when it passes.
    if error.__traceback__ and error.__traceback__.tb_frame.f_code.co_name == "addExpectedFailure":
        return STRICT, error
    return (CAUGHT, error.__context__) if error.__context__ else None


def stop_retries(config: Any) -> list[str]:
    """Returns the kinds that are there. Those of `RERUNS` never get their turn in a trial."""
    found = []
    if any(
        not (hook.hookwrapper or getattr(hook, "wrapper", False) or hook.plugin_name == "runner")
        for hook in config.hook.pytest_runtest_protocol.get_hookimpls()
    ):
        found.append(RERUNS)
    if plugin := sys.modules.get(RETRY):
        vars(plugin)["should_handle_retry"] = lambda _: False
        found.append(RETRY)
    return found
