"""Which files a sandbox sees. It starts with none, and each is named here or by the caller."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import flakebot.probe
from flakebot.sandbox.image import Image
from flakebot.sandbox.network import Network

SYSTEM = (
    "usr", "bin", "sbin", "lib", "lib32", "lib64", "nix/store", "sys/devices/system", "sys/kernel/mm",
    # Not all of /etc: it holds keys, and the passwords of package indexes.
    "etc/alternatives", "etc/ld.so.cache", "etc/os-release", "etc/localtime", "etc/passwd", "etc/group",
    "etc/hosts", "etc/nsswitch.conf", "etc/resolv.conf", "etc/services", "etc/protocols", "etc/mime.types",
    "etc/ssl/certs", "etc/ssl/cert.pem", "etc/ssl/openssl.cnf", "etc/ca-certificates", "etc/crypto-policies",
    "etc/pki/ca-trust", "etc/pki/tls/certs", "etc/pki/tls/cert.pem", "etc/fonts", "etc/java-*",
)  # fmt: skip
KERNELS = tuple(map(Path, ("/proc", "/dev", "/tmp")))
HOSTS = Path("/etc/hosts")
NAME_SERVICE = (HOSTS, Path("/etc/resolv.conf"))
PROBE = Path(flakebot.probe.__file__).parent


@dataclass(frozen=True, slots=True)
class View:
    """One checkout's part of a sandbox."""

    writable: Sequence[Path] = ()
    readable: Sequence[Path] = ()
    aliases: Mapping[Path, Path] = field(default_factory=dict)
    """Further paths at which a writable folder appears."""
    network: bool = False
    """The host's."""
    shared_network: Network | None = None
    """In place of the host's, or of a loopback interface of its own."""
    hosts: Path | None = None
    """In place of `/etc/hosts`."""
    image: Image | None = None
    """In place of the host's system and toolchains."""
    user: int | None = None
    """The id that it seems to have."""
    bare: bool = False
    """Nothing of the host's is shown beside the image."""


def system_paths() -> list[Path]:
    return [path for pattern in SYSTEM for path in Path("/").glob(pattern)]


def mounts(view: View, shared: Iterable[Path], hidden: Iterable[Path]) -> list[str]:
    """bubblewrap's arguments. Where paths nest the deeper one wins, so a toolchain shows in a hidden home."""
    secret = {path.resolve() for path in hidden if os.path.exists(path)} - {Path("/")}
    plan: dict[Path, list[str]] = {}
    for path in sorted(_with_targets([*shared, *view.readable]), key=_depth):
        source = path.resolve()
        outer = next((plan[parent] for parent in path.parents if parent in plan), None)
        if source in secret or (outer and outer[0] != "--tmpfs"):
            continue
        plan[path] = ["--ro-bind", str(source)]
        for inner in secret:
            if inner.is_relative_to(source):
                mask = ["--tmpfs"] if inner.is_dir() else ["--ro-bind", os.devnull]
                plan[path / inner.relative_to(source)] = mask
    masks = [path for path, how in plan.items() if how == ["--tmpfs"]]
    for path, source in ({path: path for path in view.writable} | dict(view.aliases)).items():
        plan[path] = ["--bind", str(source)]
    if view.hosts:
        plan[HOSTS] = ["--ro-bind", str(view.hosts)]
    return [
        *(view.image.mounts([*plan, *KERNELS]) if view.image else ()),
        *(word for path in sorted(plan, key=_depth) for word in (*plan[path], str(path))),
        *(word for path in masks for word in ("--remount-ro", str(path))),
    ]


def _with_targets(paths: Iterable[Path]) -> set[Path]:
    present = [Path(os.path.abspath(path)) for path in paths if os.path.exists(path)]
    return {*present, *(path.resolve() for path in present)}


def _depth(path: Path) -> tuple[int, Path]:
    return len(path.parts), path
