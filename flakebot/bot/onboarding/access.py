"""The forge as the bot would see it, without the bot's database."""

from datetime import UTC, datetime

from flakebot.bot.issues.text import labels
from flakebot.bot.publisher import OWN_LABEL
from flakebot.forges.connect import connect
from flakebot.forges.protocol import Forge
from flakebot.forges.values import Label
from flakebot.model.errors import UserError
from flakebot.model.result import Cause, Verdict
from flakebot.settings.bot import BotSettings
from flakebot.store.cases import Case

ISSUE_VERDICTS = (Verdict.FLAKE, Verdict.NEW_FLAKE, Verdict.REGRESSION, Verdict.BROKEN)


def open_forge(settings: BotSettings) -> Forge:
    try:
        key = settings.app_key.read_text(errors="replace") if settings.app_key else None
    except OSError as error:
        raise UserError(f"cannot read the App's key in {settings.app_key}: {error.strerror}") from None
    token = settings.token.get_secret_value() if settings.token else None
    return connect(settings.forge, settings.url, token=token, app_id=settings.app_id, app_key=key)


def every_label() -> list[Label]:
    now = datetime.now(UTC)
    causes = tuple(cause for cause in Cause if cause is not Cause.INFRASTRUCTURE)
    cases = (Case("", now, now, verdict=verdict, causes=causes) for verdict in ISSUE_VERDICTS)
    return [OWN_LABEL, *dict.fromkeys(label for case in cases for label in labels(case))]
