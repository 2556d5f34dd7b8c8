"""A container image as a sandbox's files. Its links are a stranger's, so none is followed out here."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

NOBODY = 65534


@dataclass(frozen=True, slots=True)
class Image:
    id: str
    root: Path
    """Where it is unpacked."""
    env: Mapping[str, str]
    user: str = ""
    folder: str = "/"
    """Its working directory."""
    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    volumes: tuple[str, ...] = ()
    ports: tuple[int, ...] = ()

    def real(self, path: Path) -> Path | None:
        """Where this path of the image lies on the host, if it exists and no link is on the way."""
        place = self.root / path.relative_to("/")
        return place if os.path.realpath(place) == str(place) and os.path.lexists(place) else None

    def unprivileged(self) -> int:
        """Its own user, but not root: started as root, images change user, and a sandbox has only one."""
        name, passwd = self.user.partition(":")[0], self.real(Path("/etc/passwd"))
        lines = passwd.read_text(errors="replace").splitlines() if passwd and passwd.is_file() else []
        numbers = {row[0]: row[2] for row in (line.split(":") for line in lines) if len(row) > 2}
        number = numbers.get(name, name)
        return (int(number) if number.isdecimal() else 0) or NOBODY

    def mounts(self, points: Collection[Path], at: Path = Path("/")) -> Iterator[str]:
        """bubblewrap's arguments for all but these paths. A folder above one is shown entry by entry."""
        for entry in sorted((self.root / at.relative_to("/")).iterdir()):
            path = at / entry.name
            inner = [point for point in points if point.is_relative_to(path)]
            if path in inner:
                continue
            if inner and entry.is_dir() and not entry.is_symlink():
                yield from self.mounts(inner, path)
            elif entry.is_symlink() and not inner:
                yield from ("--symlink", os.readlink(entry), str(path))
            elif not inner:
                yield from ("--ro-bind", str(entry), str(path))
