"""Lines of a job log that show the machine failing, and not a test."""

import re

from flakebot.reports.report import Incident

# Plain phrases, because a search for each is far faster than one pattern with alternatives.
SIGNS = {
    "out of memory": (
        "Out of memory: Killed process",
        "OOMKilled",
        "oom-kill",
        "Cannot allocate memory",
        "exit code 137",
        "exitcode '137'",
        "JavaScript heap out of memory",
        "fatal error: runtime: out of memory",
        "(signal: 9, SIGKILL",
    ),
    "disk full": ("No space left on device", "no space left on device", "Disk quota exceeded"),
    "runner lost": (
        "The runner has received a shutdown signal",
        "lost communication with the server",
        "The hosted runner encountered an error",
        "Cannot connect to the Docker daemon",
    ),
    "name resolution": (
        "Temporary failure in name resolution",
        "Temporary failure resolving",
        "Could not resolve host",
        "Couldn't resolve host",
        "Name or service not known",
        "getaddrinfo EAI_AGAIN",
        "getaddrinfo ENOTFOUND",
        ": no such host",
    ),
    "registry error": (
        "toomanyrequests: ",
        "ERROR: HTTP error 5",
        "ERROR: HTTP error 429",
        "too many 502 error responses",
        "too many 503 error responses",
        "ReadTimeoutError: HTTPSConnectionPool",
        "CondaHTTPError",
        "error: failed to download",
        "error: Failed to download",
        "error: Failed to fetch",
        "failed to get successful HTTP response",
        "E: Failed to fetch",
        "npm ERR! network",
        "npm error network",
        "npm ERR! code E5",
        "npm error code E5",
        ": 502 Bad Gateway",
        ": 503 Service Unavailable",
    ),
}

# A tool that warns and tries again has not failed, and a test's name is not an event.
HARMLESS = re.compile(r"\s*(?:warning|warn|w:|npm warn)\b|.*\b(?:Retrying|PASSED|SKIPPED|XFAIL)\b", re.I)


def suspects(text: str) -> list[tuple[str, str]]:
    """The kinds and phrases that occur anywhere in a block of lines."""
    return [(kind, sign) for kind, signs in SIGNS.items() for sign in signs if sign in text]


def incident(line: str, among: list[tuple[str, str]]) -> Incident | None:
    kind = next((kind for kind, sign in among if sign in line), None)
    return Incident(kind, line.strip()[:300]) if kind and not HARMLESS.match(line) else None
