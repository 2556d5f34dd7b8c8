"""What the forge last said about a credential: that it must wait, or that it is no good."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from flakebot.forges.errors import BadCredentials, RateLimited


class Credential:
    def __init__(self) -> None:
        self.rejected = False
        self._paused_until = 0.0

    @contextmanager
    def request(self, what: str) -> Iterator[None]:
        """GitHub may ban an integration that goes on asking during a rate limit."""
        if (left := self._paused_until - monotonic()) > 0:
            raise RateLimited(f"{what}: not sent, since the forge's rate limit lasts {left:.0f} s more", left)
        try:
            yield
        except RateLimited as error:
            self._paused_until = monotonic() + error.after
            raise
        except BadCredentials:
            self.rejected = True
            raise
        self.rejected = False
