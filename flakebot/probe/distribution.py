"""Which tests pytest-xdist may run at the same time."""

from __future__ import annotations

from typing import Any

SERIAL = "no"
PORT = "port "
"""Begins the name of a resource that is no path."""


def has_workers(config: Any) -> bool:
    """Whether the project's own settings and arguments ask for several."""
    return getattr(config.known_args_namespace, "numprocesses", None) not in (None, 0, 1)


def unit(item: Any, in_ci: str) -> str | None:
    """Tests with the same unit go to one worker. None if there is only one worker."""
    if not (in_ci or has_workers(item.config)):
        return None
    mode = getattr(item.config.known_args_namespace, "dist", "") if in_ci in ("", "load") else in_ci
    function = str(item.nodeid).partition("[")[0]
    if mode == "loadfile":
        return function.partition("::")[0]
    if mode == "loadscope":
        return function.rpartition("::")[0]
    if mode == "loadgroup" and (marks := list(item.iter_markers("xdist_group"))):
        return "@" + "_".join(sorted({str(m.args[0] if m.args else m.kwargs.get("name")) for m in marks}))
    return str(item.nodeid)
