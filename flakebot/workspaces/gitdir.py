"""A `.git` for a copy. It borrows another repository's objects, and all that git writes stays in it."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

FOR_EACH_REF = ("for-each-ref", "--format=%(objectname) %(refname) %(symref)")
# A copy's files have other inodes than the index remembers. Packing would copy every object.
SETTINGS = (("core.checkStat", "minimal"), ("core.trustctime", "false"), ("gc.auto", "0"))


@dataclass(frozen=True, slots=True)
class GitHistory:
    objects: Path
    refs: str
    """What `FOR_EACH_REF` prints."""
    commit: str | None
    branch: str | None
    """The full name of the branch that is checked out, at `commit`."""
    settings: Iterable[tuple[str, str]] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Further files of `.git`, such as the index."""
    more_objects: Path | None = None


def write_gitdir(tree: Path, history: GitHistory) -> None:
    """Runs no git. Raises `FileExistsError` if anything is there by that name, a link included."""
    folder = tree / ".git"
    folder.mkdir()
    rows = [f"{line} ".split(" ")[:3] for line in history.refs.split("\n") if line]
    texts = {
        "HEAD": f"ref: {history.branch}" if history.branch else history.commit or "",
        "objects/info/alternates": "\n".join(map(str, filter(None, (history.objects, history.more_objects)))),
        "config": "\n".join(_setting(*pair) for pair in (*history.settings, *SETTINGS)),
        **{name: f"ref: {target}" for _, name, target in rows if target},
    }
    if packed := [f"{commit} {name}" for commit, name, target in rows if not target]:
        texts["packed-refs"] = "\n".join(packed)
    if history.branch and history.commit:
        texts[history.branch] = history.commit
    for name in ("refs/heads", "refs/tags", "objects/pack", "hooks", "info"):
        (folder / name).mkdir(parents=True)
    for name, content in {
        **{n: os.fsencode(f"{text}\n") for n, text in texts.items()},
        **history.files,
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _setting(key: str, value: str) -> str:
    section, _, rest = key.partition(".")
    subsection, dot, name = rest.rpartition(".")
    header = f"{section} {_quoted(subsection)}" if dot else section
    return f"[{header}]\n\t{name} = {_quoted(value)}"


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))
