"""Who may see the dashboard. A session is a signed cookie, so it holds across replicas and restarts."""

import hashlib
import hmac
import secrets
import threading
from collections import Counter

from flakebot.store import Store

SESSION_SECONDS = 14 * 24 * 3600
GUESSES_A_MINUTE = 10

_LOGGED_OUT = ("", "logged-out")
"""A note of no repository: the sessions that were ended early, until they would have run out."""


class TooManyGuesses(Exception):
    """This address has given too many wrong passwords within the minute."""


class Login:
    def __init__(self, password: str, store: Store) -> None:
        self._password = password.encode()
        self._store = store
        # Stretched, so that a stolen cookie is a poor start for guessing the password.
        self._key = hashlib.scrypt(self._password, salt=b"flakebot dashboard", n=2**14, r=8, p=1)
        self._lock = threading.Lock()
        self._minute = 0
        self._wrong: Counter[str] = Counter()

    def accepts(self, password: str, address: str, now: float) -> bool:
        with self._lock:
            if (minute := int(now // 60)) != self._minute:
                self._minute, self._wrong = minute, Counter()
            if self._wrong[address] >= GUESSES_A_MINUTE:
                raise TooManyGuesses
            right = hmac.compare_digest(password.strip().encode(), self._password)
            self._wrong[address] += not right
            return right

    def new_session(self, now: float) -> str:
        return self._signed(f"v2.{int(now) + SESSION_SECONDS}.{secrets.token_hex(8)}")

    def in_session(self, cookie: str, now: float) -> bool:
        """Version 1 of the cookie lacks only the random part."""
        claim = cookie.rpartition(".")[0]
        is_ours = hmac.compare_digest(cookie.encode(), self._signed(claim).encode())
        return is_ours and now < _end_of(claim) and claim not in self._logged_out()

    def end_session(self, cookie: str, now: float) -> None:
        if self.in_session(cookie, now):
            with self._store.db.lock(*_LOGGED_OUT):
                claims = [*self._logged_out(), cookie.rpartition(".")[0]]
                self._store.notes.set(*_LOGGED_OUT, [each for each in claims if now < _end_of(each)])

    def _logged_out(self) -> list[str]:
        return self._store.notes.get(*_LOGGED_OUT) or []

    def _signed(self, claim: str) -> str:
        return f"{claim}.{hmac.digest(self._key, claim.encode(), 'sha256').hex()}"


def _end_of(claim: str) -> int:
    return int(claim.split(".")[1])
