"""What a workflow puts around a job's tests: an image, services and variables."""

from collections.abc import Mapping
from dataclasses import dataclass, field

WORKSPACE = "$GITHUB_WORKSPACE"
"""Stands for the checkout's folder in a variable's value."""


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    """Its host name."""
    image: str
    env: Mapping[str, str] = field(default_factory=dict)
    ports: tuple[tuple[int, int], ...] = ()
    """Each as the job sees it, and as the service listens on it."""
    health: str = ""
    """Shell text that succeeds once it is ready."""
    entrypoint: tuple[str, ...] | None = None
    command: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class JobHost:
    image: str | None = None
    services: tuple[Service, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)

    @property
    def images(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.image, *(each.image for each in self.services)))))
