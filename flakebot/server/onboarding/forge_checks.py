"""Whether the forge lets the bot do its work. Nothing here changes a repository."""

import itertools
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from flakebot.forges.errors import BadCredentials, ForgeError, Refused, Unsupported
from flakebot.forges.protocol import Forge, Repo
from flakebot.forges.values import Identity, Kind, Status
from flakebot.server.context import check_forge
from flakebot.server.onboarding import github_app
from flakebot.server.onboarding.findings import SetupFinding, State
from flakebot.settings.bot import BotSettings

SCOPES: dict[Kind, str] = {
    "gitea": "give the token the scopes write:repository, write:issue and read:user",
    "github": "grant write access to Actions, Contents, Issues, Pull requests and Commit "
    "statuses (for a classic token, the scope `repo`)",
}
RECENT = timedelta(days=14)
RUNS_SAMPLED = 5


def sign_in(forge: Forge, settings: BotSettings) -> SetupFinding:
    try:
        me = forge.me()
        check_forge(forge, settings)
    except Unsupported as error:
        return SetupFinding("forge", "failed", str(error), "see docs/forges.md for the versions that work")
    except BadCredentials as error:
        fix = "make a new token for FLAKEBOT_TOKEN, or check FLAKEBOT_APP_ID against FLAKEBOT_APP_KEY"
        return SetupFinding("forge", "failed", str(error), fix)
    except ForgeError as error:
        fix = SCOPES[forge.kind] if error.status == 403 else "check FLAKEBOT_FORGE and FLAKEBOT_URL"
        return SetupFinding("forge", "failed", str(error), fix)
    return SetupFinding("forge", "ok", f"signed in to {forge.url} as {me.login}")


def rights(repo: Repo, me: Identity, settings: BotSettings) -> SetupFinding:
    invite = (
        f"{'install the App' if me.is_app else f'make {me.login} a collaborator with write access'} there"
    )
    try:
        info = repo.info()
    except Refused as error:
        fix = (
            SCOPES[settings.forge]
            if error.status == 403
            else f"check the name in FLAKEBOT_REPOS, and {invite}"
        )
        return SetupFinding("rights", "failed", str(error), fix)
    if info.can_write is False:
        return SetupFinding("rights", "failed", f"{me.login} may only read", invite)
    try:
        repo.tip(info.default_branch)
    except Refused as error:
        fix = SCOPES[settings.forge] if error.status == 403 else f"push a commit to {info.default_branch}"
        return SetupFinding(
            "rights", "failed", f"cannot read the branch {info.default_branch} ({error})", fix
        )
    if settings.dry_run:
        return SetupFinding("rights", "ok", "may read; writes were not tried, since dry_run is set")
    if lacking := list(_lacking(repo, me)):
        state: State = "warning" if set(lacking) <= {"actions", "checks", "contents"} else "failed"
        fix = "add them on the App's settings page, and accept the change for this installation"
        detail = f"lacks permission for: {', '.join(lacking)}"
        return SetupFinding("rights", state, detail, fix if me.is_app else SCOPES[settings.forge])
    return SetupFinding("rights", "ok", "may write issues and statuses, and start workflows")


def _lacking(repo: Repo, me: Identity) -> Iterator[str]:
    """No forge lists a token's scopes. A write to what cannot exist tells "forbidden" from "not found"."""
    probes: dict[str, Callable[[], None]] = {
        "issues": lambda: repo.edit_comment(0, "flakebot doctor"),
        "statuses": lambda: repo.set_status("1" * 40, Status("flakebot/doctor", "pending", "")),
        "actions": lambda: repo.dispatch("flakebot-doctor.none", "flakebot-doctor/none", {}),
    }
    for name, level in github_app.PERMISSIONS.items():
        if me.is_app and me.rights.get(name) not in (level, "write"):
            yield name
        elif name in probes:
            try:
                probes[name]()
            except Refused as error:
                if error.status == 403:
                    yield name


def webhook(repo: Repo, me: Identity, settings: BotSettings) -> SetupFinding:
    create = "run `flakebot init --webhook URL` with a repository admin's token"
    if not settings.webhook_secret:
        detail = f"no secret is set, so the bot only polls, every {settings.poll_interval:g} s"
        return SetupFinding("webhook", "warning", detail, f"set FLAKEBOT_WEBHOOK_SECRET, and {create}")
    if me.is_app:
        missing = tuple(event for event in github_app.EVENTS if event not in me.events)
    else:
        try:
            hooks = [
                hook for hook in repo.hooks() if hook.active and hook.url.rstrip("/").endswith("/webhook")
            ]
        except Refused:
            fix = "to check it, run this once with a repository admin's token in FLAKEBOT_TOKEN"
            return SetupFinding("webhook", "skipped", "only an admin may list webhooks", fix)
        if not hooks:
            return SetupFinding("webhook", "failed", "no active webhook leads to a /webhook address", create)
        missing = min((hook.missing_events for hook in hooks), key=len)
    if missing:
        fix = "tick them in the settings of the webhook"
        return SetupFinding("webhook", "failed", f"these events are not sent: {', '.join(missing)}", fix)
    return SetupFinding("webhook", "ok", "subscribed to every event that the bot reads")


def reports(repo: Repo, kind: Kind, now: datetime) -> SetupFinding:
    try:
        runs = list(itertools.islice(repo.runs(now - RECENT), RUNS_SAMPLED))
        uploaded = next(filter(None, map(repo.artifacts, runs)), [])
    except Refused as error:
        return SetupFinding(
            "CI", "failed", str(error), f"turn Actions on for the repository, and {SCOPES[kind]}"
        )
    if not runs:
        fix = "push a commit that starts a workflow; the bot works from its runs"
        return SetupFinding("CI", "warning", f"no run has ended in {RECENT.days} days", fix)
    if not uploaded:
        fix = "add the JUnit upload that `flakebot init` shows"
        return SetupFinding(
            "CI", "warning", "the last runs have no artifact, so only their logs are read", fix
        )
    return SetupFinding(
        "CI", "ok", f"a recent run has these artifacts: {', '.join(a.name for a in uploaded[:5])}"
    )
