"""What `flakebot init` does to a checkout and on the forge. Each step yields what to tell the user."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from flakebot.ci.environments import ELSEWHERE
from flakebot.ci.workflows import TestJob
from flakebot.forges.connect import web_address
from flakebot.forges.errors import ForgeError, Refused
from flakebot.forges.protocol import Repo
from flakebot.forges.values import Kind
from flakebot.model.errors import UserError
from flakebot.server.onboarding.checkout import find_jobs
from flakebot.server.onboarding.starter import not_run_here, starter
from flakebot.server.onboarding.uploads import upload_advice
from flakebot.settings.bot import BotSettings
from flakebot.settings.project import FILE_NAME, Environment
from flakebot.workspaces.plan import plan_setup


def checkout_root(folder: Path) -> Path:
    return Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n"))


def settings_text(checkout: Path, jobs: Sequence[TestJob]) -> str:
    files = _git(checkout, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")

    def read(name: str) -> bytes | None:
        return (checkout / name).read_bytes() if (checkout / name).is_file() else None

    def guess_setup(environment: Environment) -> Sequence[str]:
        return plan_setup(environment.model_copy(update={"extra_setup": ()}), files, read).commands

    return starter(jobs, guess_setup)


def prepare_checkout(checkout: Path, forge: Kind) -> Iterator[str]:
    jobs = find_jobs(checkout, forge)
    text = settings_text(checkout, jobs)
    try:
        with (checkout / FILE_NAME).open("x", encoding="utf-8") as file:
            file.write(text)
        yield f"Wrote {FILE_NAME}. Read it, and commit it to the default branch."
    except FileExistsError:
        yield f"{FILE_NAME} exists, and was left as it is. `flakebot init --print` shows a new one."
    except OSError as error:
        raise UserError(f"cannot write {checkout / FILE_NAME}: {error.strerror}") from None
    if not jobs:
        yield "No workflow job that runs tests was found. The bot starts from failed runs of such a job."
    if others := not_run_here(jobs):
        yield f"These jobs have no environment, since the bot runs trials on Linux: {'; '.join(others)}."
        yield ELSEWHERE
    if advice := list(filter(None, (upload_advice(job, forge) for job in jobs))):
        yield "\nA server sees in logs what failed. A JUnit report adds what passed, and in what order."
        yield from (f"\n{text}" for text in advice)
        if forge == "github":
            yield "\nOn GitHub Enterprise Server, write @v3.2.2 for @v4, and leave out `overwrite`."


def webhook_address(url: str) -> str:
    try:
        return web_address(url).removesuffix("/webhook") + "/webhook"
    except UserError:
        raise UserError(
            f"{url!r} is not the bot's web address, such as https://flakebot.example.org"
        ) from None


def prepare_forge(settings: BotSettings, webhook: str | None, labels: bool) -> Iterator[str]:
    from flakebot.server.context import open_forge
    from flakebot.server.onboarding.labels import every_label

    secret = settings.webhook_secret.get_secret_value() if settings.webhook_secret else ""
    if webhook and settings.app_id:
        raise UserError("a GitHub App has a webhook of its own, which is set on the App's settings page")
    if webhook and not secret:
        raise UserError("set FLAKEBOT_WEBHOOK_SECRET first, to the value that the bot will run with")
    with closing(open_forge(settings)) as forge:
        for repo in map(forge.repo, settings.repos):
            try:
                if settings.dry_run:
                    yield f"{repo.name}: nothing was created, since dry_run is set."
                    continue
                if labels:
                    repo.create_labels(every_label())
                    yield f"{repo.name}: has flakebot's labels."
                if webhook:
                    yield f"{repo.name}: {_add_webhook(repo, webhook, secret)}"
            except ForgeError as error:
                raise UserError(f"{repo.name}: {error}") from None


def _add_webhook(repo: Repo, url: str, secret: str) -> str:
    repo.info()  # So that a wrong name is not taken for a lack of rights.
    try:
        if hook := next((hook for hook in repo.hooks() if hook.url == url), None):
            lacks = (
                f" It lacks these events: {', '.join(hook.missing_events)}." if hook.missing_events else ""
            )
            return f"already has a webhook to {url}, which was left as it is.{lacks}"
        repo.create_hook(url, secret)
    except Refused as error:
        raise UserError(
            f"{repo.name}: creating a webhook takes a repository admin's token. "
            f"Set FLAKEBOT_TOKEN to one for this command only. ({error})"
        ) from None
    return f"created a webhook to {url}."


def _git(folder: Path, *args: str) -> str:
    try:
        done = subprocess.run(["git", "-C", folder, *args], capture_output=True, text=True, errors="replace")
    except FileNotFoundError:
        raise UserError("git is not installed") from None
    if done.returncode:
        raise UserError(f"run this in a git checkout of the project: {done.stderr.strip()}")
    return done.stdout
