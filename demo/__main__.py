"""Run the example's tests until they fail, and show the issue that flakebot makes of it."""

import argparse
import re
import signal
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.markdown import Markdown

from demo import ci
from demo.forge import filed_issue
from demo.offline import unfiled_issue
from demo.tools import Unavailable, find_gitea


def show(title: str, body: str) -> None:
    page = re.sub(r"<!-- flakebot:.*?-->\s*", "", f"# {title}\n\n{body}")
    console = Console()
    console.rule()
    if console.is_terminal:
        console.print(Markdown(page))
    else:
        print(page, flush=True)
    console.rule()


def main(folder: Path, wait: bool) -> None:
    files = ci.copy_project(folder / "tinyml")
    print("Running the example project's tests until one fails ", end="", flush=True)
    run = ci.run_until_red(folder / "tinyml")
    try:
        gitea = find_gitea()
    except Unavailable as reason:
        print(f"{reason}.\nThis is the issue that would be filed; the experiments run now.", flush=True)
        show(*unfiled_issue(folder / "tinyml", files, run))
        return
    with filed_issue(gitea, files, run, folder) as (title, body, address):
        show(title, body)
        print(f"The bot filed it at {address}", flush=True)
        if wait:
            input("Gitea stays up so that you can look. Press Enter to stop it and remove everything. ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m demo", description=__doc__)
    parser.add_argument("--no-wait", action="store_true", help="stop Gitea as soon as the issue is printed")
    wait = not parser.parse_args().no_wait and sys.stdin.isatty() and sys.stdout.isatty()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="flakebot-demo-") as scratch:
            main(Path(scratch), wait)
    except (KeyboardInterrupt, EOFError):
        sys.exit(130)
