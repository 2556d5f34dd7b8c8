"""`flakebot init`"""

from pathlib import Path
from typing import Annotated

import typer

from flakebot.model.errors import UserError


def init(
    forge: Annotated[
        str | None,
        typer.Option(metavar="NAME", envvar="FLAKEBOT_FORGE", help="github or gitea. Default: guessed."),
    ] = None,
    only_print: Annotated[
        bool, typer.Option("--print", help="Print the settings, and write nothing.")
    ] = False,
    add_action: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Edit the test steps to use the action at OWNER/flakebot@REF."),
    ] = None,
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", help="Create a webhook to the bot at this address.")
    ] = None,
    labels: Annotated[bool, typer.Option("--labels", help="Create the bot's labels.")] = False,
    github_app: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Print a GitHub App manifest for the bot at this address."),
    ] = None,
    schema: Annotated[
        bool, typer.Option("--schema", help="Print the JSON Schema of .flakebot.toml.")
    ] = False,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The bot's settings, for --webhook and --labels.")
    ] = None,
) -> None:
    """Show how CI's test step gets flakebot, and write a .flakebot.toml. Or set the forge up for a server."""
    import json
    import os

    from flakebot.forges.connect import web_address
    from flakebot.server.onboarding import action
    from flakebot.server.onboarding import init as steps
    from flakebot.server.onboarding.checkout import choose_forge, find_jobs
    from flakebot.server.onboarding.github_app import manifest, registration_link
    from flakebot.server.onboarding.schema import schema_text
    from flakebot.settings.bot import load_bot_settings

    on_forge = webhook is not None or labels
    if sum((only_print, on_forge, github_app is not None, schema, add_action is not None)) > 1:
        raise UserError(
            "give one of --print, --add-action, --schema, --github-app, or --webhook and --labels"
        )
    if schema:
        print(schema_text(), end="")
    elif github_app is not None:
        address = steps.webhook_address(github_app)
        link = registration_link(web_address(os.environ.get("FLAKEBOT_URL") or "https://github.com"), address)
        print(json.dumps(manifest(address), indent=2))
        typer.echo(f"This link fills in the same settings:\n{link}", err=True)
    elif on_forge:
        hook = None if webhook is None else steps.webhook_address(webhook)
        for line in steps.prepare_forge(load_bot_settings(config), hook, labels):
            print(line)
    else:
        checkout = steps.checkout_root(Path.cwd())
        kind = choose_forge(forge, checkout)
        if only_print:
            print(steps.settings_text(checkout, find_jobs(checkout, kind)), end="")
        elif add_action is not None:
            print("\n".join(action.add(checkout, kind, add_action)))
        else:
            print("\n".join([*action.offer(checkout, kind), *steps.prepare_checkout(checkout, kind)]))
