"""`flakebot worker`"""

from pathlib import Path
from typing import Annotated

import typer

from flakebot.model.errors import UserError


def worker(
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Settings in TOML. FLAKEBOT_* variables win over them."),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=1, max=65_535, metavar="N", help="Answer /healthz, /readyz and /metrics here."),
    ] = None,
) -> None:
    """Run jobs from the PostgreSQL database that `flakebot serve` fills."""
    from contextlib import closing

    from flakebot.settings.bot import load_bot_settings

    settings = load_bot_settings(config)
    if not settings.database_url:
        raise UserError("a worker needs FLAKEBOT_DATABASE_URL: the PostgreSQL database of `flakebot serve`")

    from flakebot.server import service
    from flakebot.server.context import open_bot
    from flakebot.server.engines import sandbox_for
    from flakebot.server.worker import work

    with closing(open_bot(settings)) as bot:
        sandbox_for(settings).check()
        service.start_logging(bot)
        work(bot, port)
