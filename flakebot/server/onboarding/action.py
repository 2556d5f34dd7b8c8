"""Offering the action for a checkout's test steps, and adding it when asked."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path

from flakebot.forges.values import Kind
from flakebot.model.errors import UserError
from flakebot.server.onboarding.checkout import workflow_files
from flakebot.server.onboarding.wrapping import Wrapped, wrap_test_steps

PLACEHOLDERS: dict[Kind, str] = {"github": "OWNER/flakebot@REF", "gitea": "https://HOST/OWNER/flakebot@REF"}
ADDRESS = re.compile(r"(https?://[\w.:-]+/)?[\w.-]+(/[\w.-]+)+@[\w./-]+|\./[\w./-]*", re.ASCII)


def offer(checkout: Path, forge: Kind) -> Iterator[str]:
    action = PLACEHOLDERS[forge]
    found = _wrapped(checkout, forge, action)
    if diffs := [_diff(name, old, new.text) for name, old, new in found if new.text != old]:
        yield "With this change, CI triages its own failures, and flakes pass. It needs no server.\n"
        yield from diffs
        yield f"To make it: `flakebot init --add-action {action}`, with your address of flakebot.\n"
    if left := _left(found):
        yield from left
        yield f"To change such a step yourself, give it `uses: {action}`, and move its `run` under `with`.\n"


def add(checkout: Path, forge: Kind, action: str) -> Iterator[str]:
    if not ADDRESS.fullmatch(action) or action in PLACEHOLDERS.values():
        raise UserError(
            f"{action!r} is not the action's address. Give {PLACEHOLDERS[forge]}, "
            "with the capitals replaced by where you keep flakebot"
        )
    found = _wrapped(checkout, forge, action)
    changed = [(name, old, new.text) for name, old, new in found if new.text != old]
    for name, old, text in changed:
        try:
            (checkout / name).write_bytes(text.encode())
        except OSError as error:
            raise UserError(f"cannot write {name}: {error.strerror}") from None
        yield _diff(name, old, text)
    yield from _left(found)
    if not changed:
        yield "Nothing was changed: no test step was found that lacks the action and can be given it."
    elif forge == "github":
        yield "To post, the job needs the permissions `issues: write` and `pull-requests: write`."


def _wrapped(checkout: Path, forge: Kind, action: str) -> list[tuple[str, str, Wrapped]]:
    found = []
    for name, content in workflow_files(checkout, forge):
        try:
            source = content.decode()
        except UnicodeDecodeError:
            found.append((name, "", Wrapped("", ("it is not in UTF-8",))))
        else:
            found.append((name, source, wrap_test_steps(source, name, action)))
    return found


def _left(found: list[tuple[str, str, Wrapped]]) -> list[str]:
    return [f"Left as it is: {name}, {why}." for name, _, new in found for why in new.left]


def _diff(name: str, old: str, new: str) -> str:
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), name, name, n=1, lineterm="")
    return "\n".join(lines) + "\n"
