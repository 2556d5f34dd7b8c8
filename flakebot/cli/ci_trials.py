"""`flakebot ci-trials`"""

from pathlib import Path
from typing import Annotated

import typer

from flakebot.model.errors import UserError


def ci_trials(
    request: Annotated[str, typer.Option(envvar="FLAKEBOT_REQUEST", help="The workflow's `request` input.")],
    output: Annotated[Path, typer.Option(metavar="FILE", help="What the workflow then uploads.")] = Path(
        "flakebot-trials.json"
    ),
    python: Annotated[str | None, typer.Option(metavar="PATH", help="The tests' interpreter.")] = None,
) -> None:
    """In a workflow that the bot dispatched: run the trials that it asks for."""
    import json

    from flakebot.server.executor.trials import answer

    if not output.parent.is_dir():
        raise UserError(f"--output {output}: there is no folder {output.parent}")
    reply = answer(request, Path.cwd(), python)
    try:
        output.write_text(json.dumps(reply.model_dump(), ensure_ascii=False), "utf-8", "replace")
    except OSError as error:
        raise UserError(f"--output {output}: {error.strerror}") from None
    if reply.error:
        raise UserError(reply.error)
    print(f"The answer is in {output}.")
