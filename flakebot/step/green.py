"""After a command that passed: taking the job's old failures out of the pull request's comment.

Nearly always there are none, and one request with the standard library shows that.
"""

import json
import os
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from flakebot.ci import sections
from flakebot.forges.values import GITHUB_API_VERSION
from flakebot.step.job import CiJob
from flakebot.step.origin import Origin, origin_of

TIMEOUT = 2.0
_MOST_BYTES = 16 * 1024**2


def after_green(
    job: CiJob, token: str, say: Callable[[str], None], environ: Mapping[str, str] = os.environ
) -> None:
    """Never raises for a forge's trouble."""
    origin = origin_of(job, environ)
    if not origin or not origin.pull or (job.event.get("action") == "opened" and origin.run[1] == 1):
        return
    found: list[bool] = []
    # A socket's time-out covers neither the look-up of a name nor a reply that trickles in.
    asking = threading.Thread(target=lambda: found.append(_has_section(origin, token)), daemon=True)
    asking.start()
    asking.join(TIMEOUT)
    if any(found):
        from flakebot.step.publish import clear

        clear(origin, token, say, environ)


def _has_section(origin: Origin, token: str) -> bool:
    """Whoever wrote it. `clear` believes only those whom the bot trusts."""
    from http.client import HTTPException
    from urllib.request import Request, urlopen

    with suppress(OSError, HTTPException, ValueError, TypeError, KeyError, AttributeError):
        request = Request(f"{origin.api}/repos/{origin.repo}/issues/{origin.pull}/comments?per_page=100")
        request.add_unredirected_header("Authorization", f"token {token.strip()}")
        request.add_header("X-GitHub-Api-Version", GITHUB_API_VERSION)
        with urlopen(request, timeout=TIMEOUT) as reply:
            comments, more = json.loads(reply.read(_MOST_BYTES)), reply.headers.get("Link", "")
        listed = (each for comment in comments for each in sections.split(comment["body"] or "")[1])
        return any(sections.outdated(each, origin.key, origin.run) for each in listed) or 'rel="next"' in more
    return False
