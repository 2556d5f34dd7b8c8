"""Reading the workflow files of the checkout that the user stands in."""

from collections.abc import Iterator
from pathlib import Path

from flakebot.ci.workflows import MAX_BYTES, TestJob, read_workflow
from flakebot.forges.values import Kind
from flakebot.model.errors import UserError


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
    return [job for name, content in files for job in read_workflow(content, name, forge)]
