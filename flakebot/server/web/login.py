"""Who may see the dashboard. Nothing is stored, so a session holds on every replica and across restarts."""

import hashlib
import hmac
import threading
from collections import Counter

SESSION_SECONDS = 14 * 24 * 3600
GUESSES_A_MINUTE = 10


class TooManyGuesses(Exception):
    """This address has given too many wrong passwords within the minute."""


class Login:
    def __init__(self, password: str) -> None:
        self._password = password.encode()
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
        return self._signed(f"{int(now) + SESSION_SECONDS}")

    def in_session(self, cookie: str, now: float) -> bool:
        _, _, rest = cookie.partition(".")
        ends, _, _ = rest.partition(".")
        return hmac.compare_digest(cookie.encode(), self._signed(ends).encode()) and now < int(ends)

    def _signed(self, ends: str) -> str:
        claim = f"v1.{ends}"
        return f"{claim}.{hmac.digest(self._key, claim.encode(), 'sha256').hex()}"
