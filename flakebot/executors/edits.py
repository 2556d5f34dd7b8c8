"""A copy of a checkout with some files replaced."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from flakebot.model.errors import CannotRun
from flakebot.runners.launcher import kill
from flakebot.runners.protocol import Checkout

# Never into the file itself, which may be a link to the user's own.
REPLACE = 'cp -p "$0" "$0.new" && chmod u+w "$0.new" && cat > "$0.new" && mv -f "$0.new" "$0"'


def replace_files(checkout: Checkout, tree: Path, files: Mapping[str, bytes]) -> None:
    """The project's code can plant links in its tree, so only its own launcher writes there."""
    for path, content in files.items():
        with tempfile.TemporaryFile() as text:
            text.write(content)
            text.seek(0)
            argv = ["sh", "-c", REPLACE, str(tree / path)]
            process = checkout.launcher.start(argv, cwd=checkout.tree, env={}, stdin=text)
            try:
                if process.wait():
                    raise CannotRun(f"cannot write {path} in a copy of the project")
            finally:
                kill(process)
