"""HTTP as both forges speak it: what a failed reply means, and downloads of bounded size."""

import os
import shutil
import ssl
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import httpx

from flakebot.forges.errors import (
    BadCredentials,
    ForgeError,
    Moved,
    NotFound,
    RateLimited,
    Refused,
    RetryLater,
    TooLarge,
)
from flakebot.model.errors import UserError
from flakebot.settings.authorities import authorities

TIMEOUT = 30
# GitHub asks for at least a minute's pause after a limit that names no time.
RATE_LIMIT_PAUSE = 60.0
LONGEST_PAUSE = 3600.0


def open_client(root: str, headers: Mapping[str, str]) -> httpx.Client:
    verify: ssl.SSLContext | bool = True
    if trusted := authorities():
        try:
            file, folder = (None, trusted) if trusted.is_dir() else (trusted, None)
            verify = ssl.create_default_context(cafile=file, capath=folder)
        except OSError as error:
            raise UserError(f"cannot read the certificate authorities in {trusted}: {error}") from None
    return httpx.Client(base_url=root, headers=headers, timeout=TIMEOUT, verify=verify)


def failure(request: str, status: int, headers: Mapping[str, str], text: str, now: float) -> ForgeError:
    """`headers` must answer to lower-case names."""
    error = _kind_of_failure(request, status, headers, text, now)
    error.status = status
    return error


def _kind_of_failure(
    request: str, status: int, headers: Mapping[str, str], text: str, now: float
) -> ForgeError:
    # An error page's markup says no more than its status does.
    said = httpx.codes.get_reason_phrase(status) if "<html" in text[:300].lower() else text
    message = f"{request}: {status} {' '.join(said.split())[:300]}".rstrip()
    pause = _pause(headers, now)
    if status == 429 or (status == 403 and (pause is not None or "rate limit" in text.lower())):
        return RateLimited(message, pause or RATE_LIMIT_PAUSE)
    if status >= 500 or status == 408:
        return RetryLater(message, pause) if pause else RetryLater(message)
    if status == 401:
        return BadCredentials(message, RATE_LIMIT_PAUSE)
    if status in (404, 410):
        return NotFound(message)
    if "location" in headers:
        return Moved(request, headers["location"])
    return Refused(message)


def _pause(headers: Mapping[str, str], now: float) -> float | None:
    if (seconds := headers.get("retry-after", "")).isdecimal():
        pause = float(seconds)
    elif headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        pause = float(headers["x-ratelimit-reset"]) - now
    else:
        return None
    return min(max(pause, 1.0), LONGEST_PAUSE)


@contextmanager
def download(
    client: httpx.Client, path: str, headers: Mapping[str, str] | None = None
) -> Iterator[Iterator[bytes]]:
    """httpx drops the Authorization header when a redirect leads to another host, as GitHub's do."""
    try:
        with client.stream("GET", path, headers=headers, follow_redirects=True) as reply:
            if not reply.is_success:
                text = next(reply.iter_text(), "")
                raise failure(f"GET {path}", reply.status_code, reply.headers, text, time.time())
            yield reply.iter_bytes()
    except httpx.RequestError as error:
        raise RetryLater(f"GET {path}: {error!r}") from None


def at_most(chunks: Iterator[bytes], limit: int, what: str) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > limit:
            raise TooLarge(f"{what} is larger than the limit of {limit:,} bytes")
        yield chunk


def save(chunks: Iterator[bytes], to: Path) -> None:
    """A download that fails leaves no file that could be taken for a whole one."""
    with tempfile.TemporaryDirectory(dir=to.parent) as folder:
        part = Path(folder, "part")
        with part.open("wb") as file:
            file.writelines(chunks)
        part.replace(to)


def save_end(chunks: Iterator[bytes], to: Path, limit: int) -> None:
    """Keep the last `limit` bytes, from the start of a line, in a ring on disk of that size."""
    with tempfile.TemporaryDirectory(dir=to.parent) as folder:
        ring, part = Path(folder, "ring"), Path(folder, "part")
        size = 0
        with ring.open("wb") as file:
            for chunk in chunks:
                while chunk:
                    room = limit - file.seek(size % limit)
                    size += file.write(chunk[:room])
                    chunk = chunk[room:]
        if size <= limit:
            ring.replace(to)
            return
        with ring.open("r+b") as source, part.open("wb") as file:
            seam = source.seek(size % limit)
            whole_line = source.readline().endswith(b"\n")
            shutil.copyfileobj(source, file)
            os.ftruncate(source.fileno(), seam)
        with ring.open("rb") as source, part.open("ab") as file:
            if not whole_line:
                source.readline()
            shutil.copyfileobj(source, file)
        part.replace(to)
