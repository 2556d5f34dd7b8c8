"""Reading the workflow files of the checkout that the user stands in."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from flakebot.ci.workflows import MAX_BYTES, TestJob, read_workflow
from flakebot.forges.values import Kind
from flakebot.model.errors import UserError
from flakebot.reports.sites import files_of
from flakebot.runners.node.packages import packages_in
from flakebot.runners.node.signs import own_files

PACKAGE_MANAGER = re.compile(r"\b(npm|yarn|pnpm) ")


def choose_forge(given: str | None, checkout: Path) -> Kind:
    name = given.strip().lower() if given else "gitea" if (checkout / ".gitea").is_dir() else "github"
    if name not in ("github", "gitea"):
        raise UserError(f"there is no forge {given!r}; choose github or gitea")
    return "gitea" if name == "gitea" else "github"


def workflow_files(checkout: Path, forge: Kind) -> Iterator[tuple[str, bytes]]:
    """Each one's path from the top of the checkout, and its content."""
    folder = checkout / ".gitea/workflows"
    if forge == "github" or not folder.is_dir():
        folder = checkout / ".github/workflows"
    for path in sorted(folder.glob("*.y*ml")):
        name = path.relative_to(checkout).as_posix()
        try:
            with path.open("rb") as file:
                yield name, file.read(MAX_BYTES + 1)
        except OSError as error:
            raise UserError(f"cannot read {name}: {error.strerror}") from None


def find_jobs(checkout: Path, forge: Kind) -> list[TestJob]:
    files = workflow_files(checkout, forge)
    jobs = [job for name, content in files for job in read_workflow(content, name, forge)]
    return [replace(job, runner="node") if _runs_a_known_tool(job, checkout) else job for job in jobs]


def _runs_a_known_tool(job: TestJob, checkout: Path) -> bool:
    """Only the package says what `npm test` stands for."""
    if job.runner != "command" or not PACKAGE_MANAGER.search(job.command):
        return False
    roots = {checkout / variant.root for variant in job.variants or ()} or {checkout}
    return all(packages_in(files_of(root), list(own_files(root))) for root in roots)
