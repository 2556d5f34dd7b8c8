"""`flakebot nightly`"""

from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flakebot.cli import options
from flakebot.model.errors import UserError

if TYPE_CHECKING:
    from flakebot.server.context import Bot
    from flakebot.server.nightly.plan import Log


def nightly(
    repos: Annotated[
        list[str] | None, typer.Argument(metavar="[REPO]...", help="Default: all that the bot watches.")
    ] = None,
    budget: Annotated[
        float | None,
        typer.Option(min=1, max=86_400, metavar="SECONDS", help="For each repository, in place of its own."),
    ] = None,
    queue: Annotated[bool, typer.Option("--queue", help="Hand it to the running bot, and return.")] = False,
    in_ci: Annotated[
        bool, typer.Option("--in-ci", help="In an Actions job, for its repository, with no server.")
    ] = False,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="The bot's settings in TOML.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Run the nightly triage now: scan the suite, soak the suspects, and write the digest."""
    if in_ci and (repos or queue or config):
        raise UserError("--in-ci takes the job's repository, and goes with no REPO, --queue or --config")

    import json
    from datetime import UTC, datetime

    from flakebot.render.json import SCHEMA
    from flakebot.server.engines import sandbox_for
    from flakebot.server.nightly.night import Night
    from flakebot.server.service import start_logging

    nights: list[dict[str, Any]] = []
    with _open_bot(in_ci, config) as bot:
        settings = bot.settings
        chosen = list(dict.fromkeys(repo.strip().lower() for repo in repos or settings.repos))
        for repo in chosen:
            if repo not in settings.repos:
                raise UserError(f"the bot does not watch {repo!r}; it watches {', '.join(settings.repos)}")
        start_logging(bot)
        if not queue:
            sandbox_for(settings).check()
        for repo in chosen:
            night = Night(repo=repo, slot=f"asked:{datetime.now(UTC).isoformat()}", budget=budget)
            if queue:
                bot.queue.submit(night)
                nights.append({"repo": repo, "job": night.id})
                lines = [f"{repo}: queued"]
            else:
                log = _run_here(bot, repo, night.id, budget, in_ci)
                nights.append(_as_object(repo, log))
                lines = _as_lines(repo, log)
            if not as_json:
                print("\n".join(lines))
    if as_json:
        print(json.dumps({"schema": SCHEMA, "nights": nights}, indent=2))
    raise typer.Exit(2 if any(night.get("error") for night in nights) else 0)


def _open_bot(in_ci: bool, config: Path | None) -> AbstractContextManager["Bot"]:
    from flakebot.server.context import open_bot
    from flakebot.server.serverless.job import job_bot
    from flakebot.settings.bot import load_bot_settings

    return job_bot() if in_ci else closing(open_bot(load_bot_settings(config)))


def _run_here(bot: "Bot", repo: str, name: str, budget: float | None, in_ci: bool) -> "Log":
    from datetime import UTC, datetime

    from flakebot.forges.errors import ForgeError
    from flakebot.render.progress import live_progress
    from flakebot.server.jobs.task import Moved, Running, Stopped
    from flakebot.server.nightly.night import PRIORITY, Night, NightTurn
    from flakebot.server.queue.ticket import REMOTE
    from flakebot.server.serverless.recall import recall_issues
    from flakebot.signals import on_stop_signal
    from flakebot.store.jobs import JobRecord
    from flakebot.workspaces.sandboxed import FetchFailed

    # The job is in no queue, and holds no worker's slot. Its id keeps its results apart from other nights'.
    job = Running(
        bot, JobRecord(name, Night.kind, repo, "Nightly triage", {}, REMOTE, PRIORITY, datetime.now(UTC))
    )
    try:
        with on_stop_signal(lambda _: job.stop.set()):
            if in_ci:
                recall_issues(bot, repo)
            with live_progress() as watch:
                return NightTurn(job, budget, watch).work()
    except Moved:
        raise UserError(f"{repo} needs a worker that this process is not; add --queue") from None
    except Stopped:
        raise typer.Exit(130) from None
    except (ForgeError, FetchFailed) as error:
        raise UserError(bot.mask(str(error))) from None


def _as_lines(repo: str, log: "Log") -> list[str]:
    from flakebot.render.scan.wording import margin
    from flakebot.render.text import duration, excerpt, one_line
    from flakebot.server.nightly.digest import counted, summary

    lines = [f"{repo} at {log.tip[:10]}, in {duration(log.spent)}: {summary(log)}"]
    for row in log.rows:
        result, judged = counted(row), row.triage or row.soak
        words = [row.candidate.why, *((judged.verdict, *judged.causes) if judged else ())]
        said = ", ".join(filter(None, [*words, f"#{row.issue}" if row.issue else ""]))
        lines.append(f"{result.head if result else ''!s:>14}  {one_line(row.candidate.test)}  ({said})")
    lines += (one_line(margin(each)) for each in (log.sweep.margins if log.sweep else ()))
    return [*lines, f"The suite could not be run: {excerpt(log.problem)}"] if log.problem else lines


def _as_object(repo: str, log: "Log") -> dict[str, Any]:
    from dataclasses import asdict

    from flakebot.render.json import to_object
    from flakebot.render.scan.json import scan_object

    tests = [
        {
            "test": row.candidate.test,
            "environment": row.candidate.environment,
            "why": row.candidate.why.name.lower(),
            "lost_seconds": round(row.candidate.lost, 1),
            "soak": row.soak and to_object(row.soak),
            "triage": row.triage and to_object(row.triage),
            "issue": row.issue,
        }
        for row in log.rows
    ]
    return {
        "repo": repo,
        "commit": log.tip,
        "seconds": round(log.spent, 1),
        "rounds": log.sweep.rounds if log.sweep else 0,
        "scan": log.sweep and scan_object(log.sweep),
        "tests": tests,
        "not_reached": len(log.waiting or ()),
        "near_bound": [asdict(each) for each in log.sweep.margins] if log.sweep else [],
        "error": log.problem or None,
    }
