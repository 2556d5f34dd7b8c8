"""Make the git repository that the manual's how-to pages work on: the example project, with a history."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from demo import ci

VOCABULARY = """\
IDS = {}


def encode(text):
    return [IDS.setdefault(word, len(IDS)) for word in text.split()]
"""
VICTIM = """\
from vocabulary import encode


def test_ids_start_at_zero():
    assert encode("a b") == [0, 1]
"""
POLLUTER = """\
from vocabulary import encode


def test_a_word_keeps_its_id():
    assert encode("cat") == encode("cat")
"""
# With these, a commit has the same id wherever it is made.
AUTHOR = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in {"NAME": "Example", "EMAIL": "example@example.org", "DATE": "1767225600 +0000"}.items()
}


def make(folder: Path) -> None:
    ci.copy_project(folder)
    commits = {
        "Fit a line by gradient descent": {".gitignore": "__pycache__\n"},
        "Add a vocabulary": {"vocabulary.py": VOCABULARY, "tests/test_ids.py": VICTIM},
        "Test that ids are kept": {"tests/test_words.py": POLLUTER},
        "Add a README": {"README.md": "# tinyml\n\nA project with two flaky tests.\n"},
    }
    _git(folder, "init", "--quiet", "--initial-branch=main")
    for subject, files in commits.items():
        for name, text in files.items():
            (folder / name).write_text(text)
        _git(folder, "add", "--all")
        _git(folder, "commit", "--quiet", "--message", subject)


def _git(folder: Path, *args: str) -> None:
    env = os.environ | AUTHOR | {"GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(["git", *args], cwd=folder, env=env, check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m demo.example", description=__doc__)
    parser.add_argument("folder", type=Path, help="where to make it; must not exist yet")
    folder = parser.parse_args().folder
    if folder.exists():
        sys.exit(f"{folder} exists already. Name a new folder.")
    make(folder)
