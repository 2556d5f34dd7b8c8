"""`flakebot backfill`"""

from pathlib import Path
from typing import Annotated

import typer

from flakebot.model.errors import UserError

_MOST_LISTED = 30


def backfill(
    repos: Annotated[
        list[str] | None, typer.Argument(metavar="[REPO]...", help="Default: all that the bot watches.")
    ] = None,
    days: Annotated[int, typer.Option(min=1, max=3650, metavar="N", help="How far back to read.")] = 30,
    file: Annotated[
        int,
        typer.Option(
            min=0, max=100, metavar="N", help="Triage the N costliest tests, and file those that still fail."
        ),
    ] = 0,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="The bot's settings in TOML.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Read the CI history that the forge still has, and rank the flaky tests in it."""
    from flakebot.settings.bot import load_bot_settings

    settings = load_bot_settings(config)
    chosen = list(dict.fromkeys(repo.strip().lower() for repo in repos or settings.repos))
    for repo in chosen:
        if repo not in settings.repos:
            raise UserError(f"the bot does not watch {repo!r}; it watches {', '.join(settings.repos)}")

    import json
    import sys
    from contextlib import closing
    from datetime import UTC, datetime, timedelta

    from flakebot.forges.errors import ForgeError
    from flakebot.render.json import SCHEMA, to_object
    from flakebot.render.progress import live_progress
    from flakebot.render.terminal import print_result
    from flakebot.render.text import plural
    from flakebot.server import backfill as history
    from flakebot.server.context import open_bot
    from flakebot.server.engines import sandbox_for
    from flakebot.server.ranking import flaky_test_object, print_ranking
    from flakebot.server.service import start_logging
    from flakebot.store.flaky_tests import ACTIVE, FlakyTests
    from flakebot.workspaces.sandboxed import FetchFailed

    since, results = datetime.now(UTC) - timedelta(days), []
    with closing(open_bot(settings)) as bot:
        start_logging(bot)
        flaky_tests = FlakyTests(bot.store.db, settings.mass_failure)
        if file:
            sandbox_for(settings).check()
        try:
            for repo in chosen:
                with live_progress() as watch:
                    reading = history.read_history(bot, repo, since, watch)
                print(f"{repo}: {reading}", file=sys.stderr)
            unfiled = [each for each in flaky_tests.ranked(chosen, since) if not each.case]
            for each in unfiled[:file]:
                with live_progress() as watch:
                    result = history.file_flake(bot, each, since, watch)
                results.append(result)
                if not as_json:
                    print_result(result, on_default_branch=True)
        except (ForgeError, FetchFailed) as error:
            raise UserError(
                f"{bot.mask(str(error))}\nWhat was read is kept: run this again to go on."
            ) from None
        ranked = [each for each in flaky_tests.ranked(chosen, since) if each.state in ACTIVE]
        shown = ranked if as_json else ranked[:_MOST_LISTED]
        rows = [(each, bot.store.runs.rate(each.repo, each.test)) for each in shown]

    if as_json:
        tests = [flaky_test_object(*row) for row in rows]
        print(json.dumps({"schema": SCHEMA, "tests": tests, "results": [*map(to_object, results)]}, indent=2))
    elif rows:
        print_ranking(rows)
        listed = f"The costliest {len(rows)} of " if len(rows) < len(ranked) else ""
        print(f"\n{listed}{plural(len(ranked), 'flaky test')} in the last {plural(days, 'day')}.")
        if unfiled and not file:
            print("Nothing was filed. `--file 3` triages the first three, and files those that still fail.")
    else:
        print(f"No sign of a flaky test in the last {plural(days, 'day')}.")
