"""What an interpreter has installed, and a copy of that for base to change."""

import json
import os
import shutil
import subprocess
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import unquote, urlparse

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from flakebot.model.errors import CannotRun

DESCRIBE = """
import json, os, platform, site, sys
version, own = platform.python_version(), [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
print(json.dumps({
    "path": [entry for entry in sys.path if entry],
    "sites": [folder for folder in own + site.getsitepackages() if os.path.isdir(folder)],
    "markers": {
        "python_version": ".".join(version.split(".")[:2]), "python_full_version": version, "extra": "",
        "implementation_name": sys.implementation.name,
        "platform_python_implementation": platform.python_implementation(),
    },
}))
"""
# Libraries from this size up are nearly all of an environment. Installers replace them, and never edit them.
HARD_LINKED = 1 << 20


@dataclass(frozen=True, slots=True)
class InstalledPackage:
    version: str
    requires: tuple[Requirement, ...]
    source: Path | None
    """The folder or file on this machine that it was installed from."""
    editable: bool
    from_index: bool
    distribution: Distribution

    def files(self) -> list[str]:
        return [os.path.normpath(str(file.locate())) for file in self.distribution.files or ()]


@dataclass(frozen=True, slots=True)
class Installed:
    python: str
    sites: tuple[str, ...]
    markers: Mapping[str, str]
    packages: Mapping[str, InstalledPackage]

    def applies(self, marker: Marker | None) -> bool:
        with suppress(ValueError, KeyError):
            return marker is None or marker.evaluate(dict(self.markers))
        return True

    def satisfies(self, requirement: Requirement) -> bool:
        package = self.packages.get(canonicalize_name(requirement.name))
        with suppress(ValueError):
            return package is not None and requirement.specifier.contains(package.version, prereleases=True)
        return False

    def needed_by(self, name: str) -> list[str]:
        def needs(package: InstalledPackage) -> bool:
            return any(canonicalize_name(r.name) == name and self.applies(r.marker) for r in package.requires)

        return [other for other, package in self.packages.items() if needs(package)]

    def stamp(self) -> list[object]:
        """Changes when a package is installed or removed."""
        return [self.python, *([site, sorted({*os.listdir(site)} - {"__pycache__"})] for site in self.sites)]


def inspect(python: str) -> Installed:
    """Raises `CannotRun`."""
    try:
        done = subprocess.run([python, "-B", "-c", DESCRIBE], cwd="/", capture_output=True, timeout=120)
        said = json.loads(done.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError, subprocess.TimeoutExpired):
        raise CannotRun(f"the interpreter {python} does not say what it has installed") from None
    packages: dict[str, InstalledPackage] = {}
    for distribution in distributions(path=said["path"]):
        with suppress(ValueError, KeyError, TypeError, OSError):
            packages.setdefault(canonicalize_name(distribution.name), _package(distribution, said["sites"]))
    return Installed(python, tuple(said["sites"]), said["markers"], packages)


def _package(distribution: Distribution, sites: Collection[str]) -> InstalledPackage:
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    address, home = urlparse(origin.get("url", "")), Path(str(distribution.locate_file("")))
    source = Path(unquote(address.path)).resolve() if address.scheme == "file" else None
    editable = bool(origin.get("dir_info", {}).get("editable"))
    if not source and str(home) not in sites and not distribution.read_text("METADATA"):
        source, editable = (
            home.resolve().parent if home.name == "src" else home.resolve(),
            True,
        )  # An egg link.
    requires = []
    for text in distribution.requires or ():
        with suppress(ValueError):
            requires.append(Requirement(text))
    return InstalledPackage(
        distribution.version, tuple(requires), source, editable, not (origin or source), distribution
    )


def clone(installed: Installed, to: Installed, without: Iterable[str]) -> None:
    """Fill the empty virtual environment `to` with all that is installed, but for these packages."""
    left_out = {file for name in without for file in installed.packages[name].files()}
    for site in installed.sites:
        for folder, folders, names in os.walk(site):
            links = [name for name in folders if os.path.islink(os.path.join(folder, name))]
            for source in (os.path.join(folder, name) for name in (*names, *links)):
                if source not in left_out and _source_of(source) not in left_out:
                    _bring(source, os.path.join(to.sites[0], os.path.relpath(source, site)))
    scripts, own = Path(installed.python).parent, Path(to.python).parent
    recorded = {file for package in installed.packages.values() for file in package.files()} - left_out
    for script in (path for path in map(Path, recorded) if path.parent == scripts and path.is_file()):
        if not os.path.lexists(own / script.name):
            with script.open("rb") as file:
                text = file.read(2) == b"#!"
            if text:
                (own / script.name).write_bytes(script.read_bytes().replace(bytes(scripts), bytes(own)))
                shutil.copymode(script, own / script.name)
            else:
                _bring(str(script), str(own / script.name))


def _source_of(bytecode: str) -> str:
    folder, cache, name = bytecode.rpartition("/__pycache__/")
    return f"{folder}/{name.partition('.')[0]}.py" if cache else bytecode


def _bring(source: str, target: str) -> None:
    if os.path.lexists(target) or not os.path.exists(source):
        return
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.isdir(source):
        shutil.copytree(source, target, ignore_dangling_symlinks=True)
        return
    if os.path.getsize(source) >= HARD_LINKED:
        with suppress(OSError):
            os.link(os.path.realpath(source), target)
            return
    shutil.copy2(source, target)
