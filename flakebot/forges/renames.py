"""Repositories that were renamed or transferred. The bot goes on knowing each by its name in the settings."""

import logging

log = logging.getLogger(__name__)


class Renames:
    def __init__(self) -> None:
        self._now: dict[str, str] = {}

    def current(self, name: str) -> str:
        return self._now.get(name.lower(), name)

    def former(self, name: str) -> str:
        return next((old for old, new in list(self._now.items()) if new.lower() == name.lower()), name)

    def learn(self, name: str, current: str) -> None:
        if current.lower() != self.current(name).lower():
            log.warning("%s is now %s; its history stays under the old name", name, current)
            self._now[name.lower()] = current
