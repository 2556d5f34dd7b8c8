"""The command line. Commands import the engine inside their functions, so that `--help` starts fast."""

import sys
from typing import Annotated

import typer

from flakebot.cli.backfill import backfill
from flakebot.cli.bisect import bisect
from flakebot.cli.ci_trials import ci_trials
from flakebot.cli.comment import comment
from flakebot.cli.compare import compare
from flakebot.cli.diverge import diverge
from flakebot.cli.doctor import doctor
from flakebot.cli.fix import fix
from flakebot.cli.init import init
from flakebot.cli.nightly import nightly
from flakebot.cli.quarantine import quarantine
from flakebot.cli.reports import reports
from flakebot.cli.run import run
from flakebot.cli.scan import scan
from flakebot.cli.serve import serve
from flakebot.cli.soak import soak
from flakebot.cli.triage import triage
from flakebot.cli.verify import verify
from flakebot.cli.worker import worker
from flakebot.model.errors import UserError

app = typer.Typer(
    help="Find out why a test is flaky, by experiment.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(context_settings={"allow_interspersed_args": False})(run)
app.command()(triage)
app.command()(scan)
app.command()(soak)
app.command()(fix)
app.command()(verify)
app.command()(bisect)
app.add_typer(quarantine, name="quarantine")
app.command()(diverge)
app.command()(compare)
app.command()(reports)
app.command()(serve)
app.command()(worker)
app.command()(init)
app.command()(doctor)
app.command()(backfill)
app.command()(nightly)
app.command()(comment)
app.command()(ci_trials)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"flakebot {version('flakebot')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except UserError as error:
        print(f"flakebot: {error}", file=sys.stderr)
        sys.exit(2)
