"""The tests' interpreter."""

import json
import os
import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlparse

from flakebot.model.errors import UserError


def find_python(given: str | None, *folders: Path, source: str = "--python") -> str:
    """The one that was named, else the active environment's, else the project's, else the first found."""
    if given:
        found = shutil.which(os.path.expanduser(given))
        if not found:
            raise UserError(f"{source} {given}: there is no such interpreter")
        return os.path.abspath(found)
    own = [folder / name for folder in folders for name in (".venv", "venv")]
    active = [Path(os.environ["VIRTUAL_ENV"])] if os.environ.get("VIRTUAL_ENV") else []
    for home in (*active, *own):
        if (home / "bin/python").exists():
            return str(home / "bin/python")
    return os.path.abspath(shutil.which("python") or shutil.which("python3") or sys.executable)


def activated(python: str | None) -> dict[str, str]:
    """The variables with which `python` and the console scripts are this interpreter's."""
    if python is None:
        return {}
    scripts = Path(python).parent
    path = os.pathsep.join([str(scripts), os.environ.get("PATH", os.defpath)])
    return {"PATH": path, "VIRTUAL_ENV": str(scripts.parent)}


def editable_folders(python: str, checkout: Path) -> list[str]:
    """The folders of the checkout from which the interpreter imports by an editable install."""
    home, found = Path(python).parents[1], []
    for pointer in home.glob("lib/*/site-packages/*.pth"):
        with suppress(OSError):
            found += pointer.read_text(errors="replace").splitlines()
    for finder in home.glob("lib/*/site-packages/__editable__*finder.py"):
        with suppress(OSError):
            mapping = re.search(r"^MAPPING\b.*", finder.read_text(errors="replace"), re.MULTILINE)
            found += map(os.path.dirname, re.findall(r": '([^']+)'", mapping[0] if mapping else ""))
    inside = (path for path in map(Path, found) if path.is_relative_to(checkout))
    return list(dict.fromkeys(str(path) for path in inside if not path.is_relative_to(home)))


def installed_copies(python: str, checkout: Path) -> dict[Path, bool]:
    """The folders of the checkout that are installed as a copy, and whether each is pure Python."""
    found = {}
    for record in Path(python).parents[1].glob("lib/*/site-packages/*.dist-info/direct_url.json"):
        with suppress(OSError, ValueError, LookupError):
            origin = json.loads(record.read_bytes())
            folder = Path(unquote(urlparse(origin["url"]).path)).resolve()
            if folder.is_relative_to(checkout) and not origin["dir_info"].get("editable"):
                found[folder] = "-none-any" in record.with_name("WHEEL").read_text()
    return found
