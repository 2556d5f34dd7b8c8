"""From the bytes of a delivery to an event, with no I/O."""

import hashlib
import hmac
from collections.abc import Mapping

from pydantic import ValidationError

from flakebot.forges import payloads
from flakebot.forges.errors import BadSignature, MalformedPayload
from flakebot.forges.events import Event
from flakebot.forges.shapes import first_fault


def read_delivery(headers: Mapping[str, str], body: bytes, secret: str) -> Event | None:
    """Check the signature, then parse. None is a sound delivery that flakebot has no use for.

    Gitea sends GitHub's signature and event headers beside its own, so one reader serves both.
    """
    headers = {name.lower(): value for name, value in headers.items()}
    _verify(headers, body, secret)
    name = headers.get("x-gitea-event") or headers.get("x-github-event")
    if not name:
        raise MalformedPayload("the delivery has no X-GitHub-Event or X-Gitea-Event header")
    try:
        return payloads.BY_EVENT.get(name, payloads.Delivery).model_validate_json(body).event()
    except ValidationError as error:
        raise MalformedPayload(f"{first_fault(error)}; the content type must be application/json") from None


def _verify(headers: Mapping[str, str], body: bytes, secret: str) -> None:
    given = headers.get("x-gitea-signature") or headers.get("x-hub-signature-256", "").removeprefix("sha256=")
    expected = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    if not secret or not hmac.compare_digest(given.encode(errors="replace"), expected.encode()):
        raise BadSignature("the delivery is not signed with the webhook secret")
