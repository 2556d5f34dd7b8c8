"""`flakebot doctor`"""

from pathlib import Path
from typing import Annotated

import typer


def doctor(
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The bot's settings, as for serve.")
    ] = None,
    test: Annotated[
        str | None, typer.Option(metavar="ID", help="The test to run. Default: the first.")
    ] = None,
    environment: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where to run it. Default: the first.")
    ] = None,
    no_test: Annotated[
        bool, typer.Option("--no-test", help="Do not install the project or run a test.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Check the bot's settings, database, sandbox, rights and webhook, and run one test as the bot would."""
    import json
    from dataclasses import asdict, replace

    from flakebot.settings.bot import load_bot_settings

    settings = load_bot_settings(config)

    from flakebot.server.onboarding.doctor import examine
    from flakebot.settings.masking import Masker

    mask, findings = Masker(settings.secrets()), []
    for finding in examine(settings, run_test=not no_test, test=test, environment=environment):
        findings.append(replace(finding, detail=mask(finding.detail)))
        if not as_json:
            print(findings[-1].text(), flush=True)
    if as_json:
        print(json.dumps({"schema": 1, "checks": [asdict(finding) for finding in findings]}))
    raise typer.Exit(1 if any(finding.state == "failed" for finding in findings) else 0)
