"""`flakebot serve`"""

from pathlib import Path
from typing import Annotated

import typer


def serve(
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Settings in TOML. FLAKEBOT_* variables win over them."),
    ] = None,
) -> None:
    """Run the bot: take webhooks, poll the forge, and triage failed CI runs."""
    from contextlib import closing

    from flakebot.settings.bot import load_bot_settings

    settings = load_bot_settings(config)

    from flakebot.server import service
    from flakebot.server.context import open_bot
    from flakebot.server.engines import sandbox_for

    with closing(open_bot(settings)) as bot:
        sandbox_for(settings).check()
        service.start_logging(bot)
        service.serve(bot)
