"""From plain arguments to a forge."""

from flakebot.forges.protocol import Forge
from flakebot.forges.values import Kind
from flakebot.model.errors import UserError


def connect(
    kind: Kind, url: str, *, token: str | None = None, app_id: str | None = None, app_key: str | None = None
) -> Forge:
    """`url` is the forge's web address, and `app_key` the text of a PEM file. Makes no request."""
    url = url.strip().rstrip("/")
    if kind == "github":
        from flakebot.forges.github import GitHub

        return GitHub(url, token=token, app_id=app_id, app_key=app_key)
    if not token:
        raise UserError("Gitea needs a token. Create one under Settings > Applications of the bot's user.")
    from flakebot.forges.gitea import Gitea

    return Gitea(url, token)
