"""Small git repositories, and flakebot run in them as a user would."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

FLAKEBOT = str(Path(sys.executable).with_name("flakebot"))
FEW_TRIALS = [sys.executable, "-P", str(Path(__file__).with_name("few_trials.py"))]
# Plugins that happen to be installed for our own tests would only slow the projects down.
ENVIRON = {
    **{
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTEST_", "PYTHONHASHSEED"))
    },
    "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
}


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def result(self):
        assert self.out, self.err
        return json.loads(self.out)["results"][0]


class Project:
    def __init__(self, folder, *commits):
        """Each commit is a mapping from path to text, laid over the one before."""
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")
        for files in commits:
            self.commit(files)

    def git(self, *args):
        identity = ["-c", "user.name=flakebot tests", "-c", "user.email=tests@example.test"]
        return subprocess.check_output(["git", *identity, *args], cwd=self.folder, text=True)

    def write(self, files):
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                path.unlink()
            else:
                path.write_text(textwrap.dedent(text).lstrip("\n"))

    def commit(self, files):
        self.write(files)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change")

    def flakebot(self, *args, env=None, few_trials=False):
        return self._run([*(FEW_TRIALS if few_trials else [FLAKEBOT]), *map(str, args)], env)

    def sh(self, command):
        return self._run(["sh", "-c", command], {"PYTHONDONTWRITEBYTECODE": "1"})

    def _run(self, argv, env):
        done = subprocess.run(
            argv, cwd=self.folder, env={**ENVIRON, **(env or {})}, capture_output=True, text=True, timeout=400
        )
        return Ran(done.returncode, done.stdout, done.stderr)
