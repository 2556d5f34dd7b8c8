"""The one place that writes to the user's own files: `flakebot fix --apply`."""

from collections.abc import Sequence
from pathlib import Path

from flakebot.model.errors import UserError
from flakebot.model.patch import FileChange


def apply(top: Path, changes: Sequence[FileChange]) -> None:
    """Nothing is written if one of the files is no longer what the patch was proven on."""
    try:
        for change in changes:
            if (top / change.path).read_bytes() != change.before.encode(change.encoding):
                raise UserError(f"{change.path} changed while flakebot ran, so the patch was not applied")
        for change in changes:
            (top / change.path).write_bytes(change.after.encode(change.encoding))
    except OSError as error:
        raise UserError(f"cannot apply the patch to {error.filename}: {error.strerror}") from None
