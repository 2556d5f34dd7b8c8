"""Finding the operator's compilers and interpreters, and no more of their files than these need."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = (
    "cargo", "rustc", "go", "node", "npm", "cmake", "ctest", "ninja", "make", "cc", "c++", "java",
    "micromamba",
)  # fmt: skip
SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")


@dataclass(frozen=True, slots=True)
class Toolchains:
    paths: tuple[Path, ...]
    environ: Mapping[str, str]


def find_toolchains(host: Mapping[str, str] = os.environ) -> Toolchains:
    home = Path(host.get("HOME") or Path.home())
    search = [entry for entry in host.get("PATH", "").split(":") if os.path.isabs(entry)]
    paths: list[Path] = []
    homes: dict[str, list[str]] = {entry: [entry] if entry in SYSTEM_PATH else [] for entry in search}
    environ: dict[str, str] = {}
    for name in PROGRAMS:
        entry = next((entry for entry in search if _usable(Path(entry, name))), None)
        if entry is None:
            continue
        program, real = Path(entry, name), Path(entry, name).resolve()
        paths += installation(program, home)
        if real.name == "rustup":
            # It acts by the name that it is called by. Beside its folder lie cargo's credentials.
            paths.append(program.parent if program.parent == home / ".cargo/bin" else program)
        # A chain of links may lead through folders that are not shown.
        direct = real.name == name and str(real.parent) not in SYSTEM_PATH
        homes[entry].insert(0, str(real.parent) if direct else entry)
    if (rustup := Path(host.get("RUSTUP_HOME") or home / ".rustup")).is_dir():
        paths.append(rustup)
        environ |= {"RUSTUP_HOME": str(rustup), "RUSTUP_AUTO_INSTALL": "0"}
    folders = dict.fromkeys([*(folder for entry in search for folder in homes[entry]), *SYSTEM_PATH])
    return Toolchains(tuple(paths), environ | {"PATH": ":".join(folders)})


def installation(program: Path, home: Path | None = None) -> list[Path]:
    """What a program needs to run: its prefix if it has one to itself, else the one file."""
    home = home or Path.home()
    # A virtual environment's python is a link out of it, so look for one before following links.
    for prefix in (program.parent.parent, program.resolve().parent.parent):
        if (config := prefix / "pyvenv.cfg").is_file():
            base = re.search(r"^home\s*=\s*(.+?)\s*$", config.read_text(), re.MULTILINE)
            python = (prefix / "bin/python").resolve()
            named = [Path(base[1], python.name)] if base else []
            return [prefix, *(path for one in (python, *named) for path in _prefix(one, home))]
    return _prefix(program.resolve(), home)


def _prefix(program: Path, home: Path) -> list[Path]:
    prefix = program.parent.parent
    shared = home.is_relative_to(prefix) or prefix == home / ".local" or len(prefix.parts) <= 2
    complete = any((prefix / part).is_dir() for part in ("lib", "pkg", "share"))
    return [prefix if program.parent.name == "bin" and complete and not shared else program]


def find_python(wanted: str | None, host: Mapping[str, str] = os.environ) -> Path | None:
    """For a path, a name such as `python3.9`, or a bare version. None asks for the bot's own."""
    if wanted is None or wanted.strip().lower() in ("python", "python3"):
        return Path(sys.executable).resolve()
    wanted = wanted.strip()
    version = re.fullmatch(r"(?:python ?)?(\d+\.\d+)(\.\d+)?", wanted, re.IGNORECASE)
    name = f"python{version[1]}" if version else wanted
    on_path = [Path(entry, name) for entry in host.get("PATH", "").split(":") if os.path.isabs(entry)]
    managed: list[Path] = []
    if version:
        home = Path(host.get("HOME") or Path.home())
        pyenv = Path(host.get("PYENV_ROOT") or home / ".pyenv")
        uv = Path(host.get("UV_PYTHON_INSTALL_DIR") or home / ".local/share/uv/python")
        release = version[1] + (version[2] or ".*")
        managed = [*pyenv.glob(f"versions/{release}/bin/{name}"), *uv.glob(f"cpython-{release}-*/bin/{name}")]
        managed.sort(key=lambda path: [int(n) for n in re.findall(r"\d+", path.parts[-3])], reverse=True)
    candidates = [*managed, *on_path] if version and version[2] else [*on_path, *managed]
    return next((path.resolve() for path in candidates if _usable(path)), None)


def has_locale(name: str) -> bool:
    check = [sys.executable, "-ISc", "import locale, sys; locale.setlocale(locale.LC_ALL, sys.argv[1])", name]
    return subprocess.run(check, env={}, capture_output=True).returncode == 0


def _usable(program: Path) -> bool:
    # A shim needs its version manager, and that needs the operator's settings.
    return os.path.isfile(program) and os.access(program, os.X_OK) and program.parent.name != "shims"
