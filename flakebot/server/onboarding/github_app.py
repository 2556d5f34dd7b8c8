"""The GitHub App with the least permissions that the bot works with."""

from typing import Any
from urllib.parse import urlencode

from flakebot.forges.github_repo import GitHubRepo

PERMISSIONS = {
    "actions": "write",  # Reading runs takes `read`. `/bot run` and the CI executor take `write`.
    "checks": "write",
    "contents": "write",  # Cloning takes `read`. A pull request for the quarantine takes `write`.
    "issues": "write",
    "metadata": "read",
    "pull_requests": "write",
    "statuses": "write",
}
EVENTS = GitHubRepo.hook_events


def manifest(webhook: str) -> dict[str, Any]:
    return {
        "name": "flakebot",
        "url": webhook.removesuffix("/webhook"),
        "description": "Finds out why tests are flaky.",
        "public": False,
        "hook_attributes": {"url": webhook, "active": True},
        "default_permissions": PERMISSIONS,
        "default_events": list(EVENTS),
    }


def registration_link(forge_url: str, webhook: str) -> str:
    """A manifest has to be posted from a web page, whereas this link fills in the same form."""
    app = manifest(webhook)
    form = {key: app[key] for key in ("name", "url", "description")}
    form |= {"public": "false", "webhook_active": "true", "webhook_url": webhook, **PERMISSIONS}
    return f"{forge_url}/settings/apps/new?{urlencode({**form, 'events[]': EVENTS}, doseq=True)}"
