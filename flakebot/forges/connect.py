"""From plain arguments to a forge."""

import re

import httpx

from flakebot.forges.protocol import Forge
from flakebot.forges.values import Kind
from flakebot.model.errors import UserError


def connect(
    kind: Kind,
    url: str,
    *,
    token: str | None = None,
    app_id: str | None = None,
    app_key: str | None = None,
    in_job: bool = False,
) -> Forge:
    """`url` is the forge's web address, and `app_key` the text of a PEM file. Makes no request."""
    url = web_address(url)
    token = token and token.strip()
    if token and not re.fullmatch(r"[!-~]+", token):
        raise UserError("The forge token holds a space or a character that no token has. Copy it again.")
    if kind == "github":
        from flakebot.forges.github import GitHub

        return GitHub(url, token=token, app_id=app_id, app_key=app_key, in_job=in_job)
    if not token:
        raise UserError("Gitea needs a token. Create one under Settings > Applications of the bot's user.")
    from flakebot.forges.gitea import Gitea

    return Gitea(url, token, in_job=in_job)


def web_address(url: str) -> str:
    """People often give the address of the API, which leads to the same forge."""
    try:
        parts = httpx.URL(re.sub(r"(/api/v[13])?/*$", "", url.strip()))
    except httpx.InvalidURL as error:
        raise UserError(f"The forge's address is not a URL: {error}") from None
    if parts.userinfo:
        raise UserError(
            "The forge's address holds a user name or password. Give the token as its own setting."
        )
    if parts.scheme not in ("http", "https") or not parts.host or parts.query:
        raise UserError(f"{url!r} is not a forge's web address, such as https://github.com")
    return "https://github.com" if re.fullmatch(r"((www|api)\.)?github\.com", parts.host) else str(parts)
