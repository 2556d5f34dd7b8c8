"""Lines of JSON to and from flakebot."""

from __future__ import annotations

import json
import os
from typing import Any


class Channel:
    """Takes over standard input, so that no test can read a request."""

    def __init__(self, reply_fd: int) -> None:
        self.requests = os.dup(0)
        self._replies = reply_fd
        self._buffer = b""
        os.set_inheritable(reply_fd, False)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        # Tests may mock these.
        self._write, self._encode = os.write, json.JSONEncoder(separators=(",", ":"), default=str).encode

    @property
    def pending(self) -> bool:
        return bool(self._buffer)

    def receive(self) -> dict[str, Any] | None:
        """The next request, or None once flakebot has gone."""
        while b"\n" not in self._buffer:
            chunk = os.read(self.requests, 1 << 20)
            if not chunk:
                return None
            self._buffer += chunk
        line, self._buffer = self._buffer.split(b"\n", 1)
        request: dict[str, Any] = json.loads(line)
        return request

    def send(self, message: dict[str, Any]) -> None:
        # The leading newline ends whatever a killed process left half written.
        data = f"\n{self._encode(message)}\n".encode()
        while data:
            data = data[self._write(self._replies, data) :]
