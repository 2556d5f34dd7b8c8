"""Making a copy's links, and the paths that leave it, lead where they led from the checkout."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from flakebot.workspaces.overlay import OverlayView

# For the folder around the checkout, and the one around that: one with more entries is not mirrored.
MOST_MIRRORED = (5000, 500)
MOST_OVERLAYS = 32
# Sockets do not work through an overlay.
NEVER_OVERLAID = ("/dev", "/proc", "/sys", "/run")


def neighbours(checkout: Path) -> dict[str, Path]:
    """The folders beside the checkout that get an overlay, by their names in the view."""
    found = [
        p for p in _entries(checkout.parent) if p != checkout and not p.is_symlink() and os.path.isdir(p)
    ]
    few = len(found) <= MOST_OVERLAYS and checkout.parent != Path("/")
    return {f"beside-{number}": path for number, path in enumerate(found)} if few else {}


def surround(view: OverlayView, around: Path) -> Path:
    """Mirror the checkout's surroundings, so that `../data` is found. Returns the place of the tree."""
    levels = list(view.checkout.parents[: len(MOST_MIRRORED)])
    tree = around / view.checkout.relative_to(levels[-1])
    tree.mkdir(parents=True)
    viewed = {path: view.folder / name for name, path in view.beside.items()}
    for real, mirror, most in zip(levels, tree.parents, MOST_MIRRORED, strict=False):
        entries = _entries(real)
        for entry in entries if len(entries) <= most else ():
            if entry.name != ".git" and not view.checkout.is_relative_to(entry):
                (mirror / entry.name).symlink_to(viewed.get(entry, entry))
    return tree


def leaves(path: str, text: str) -> bool:
    """Whether the link at this path in a tree depends on where the tree is."""
    return os.path.normpath(os.path.join(os.path.dirname(path), text)).split("/")[0] in ("", "..")


def relink(checkout: Path, tree: Path, paths: Iterable[str]) -> tuple[list[str], dict[str, Path]]:
    """Returns the links that had to be rewritten, and the targets of those that leave the checkout."""
    rewritten, leaving = [], {}
    for path in paths:
        link = tree / path
        if not link.is_symlink():
            continue
        text, folder = os.readlink(link), os.path.dirname(path)
        if not leaves(path, text):
            continue
        meant = os.path.join(checkout, folder, text)
        written, real = Path(os.path.normpath(meant)), Path(os.path.realpath(meant))
        if inside := next((target for target in (written, real) if target.is_relative_to(checkout)), None):
            wanted = os.path.relpath(inside, checkout / folder)
        else:
            leaving[path] = real
            wanted = text if os.path.realpath(link) == str(real) else str(real)
        if wanted != text:
            link.unlink()
            link.symlink_to(wanted)
            rewritten.append(path)
    return rewritten, leaving


def to_overlay(view: OverlayView, targets: Iterable[Path]) -> list[Path]:
    """Of the targets of links, the folders in which a test's changes can be kept from the user's files."""

    def fits(target: Path) -> bool:
        holds_ours = view.checkout.is_relative_to(target) or view.folder.is_relative_to(target)
        return (
            os.path.isdir(target) and not holds_ours and not any(map(target.is_relative_to, NEVER_OVERLAID))
        )

    return sorted(filter(fits, set(targets)))[:MOST_OVERLAYS]


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return list(folder.iterdir())
    return []
