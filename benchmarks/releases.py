"""The bot on a real Gitea, on ten public releases, with only the settings that `flakebot init` writes.

    python -m benchmarks.releases [NAME]...

Each release gets a pull request with a regression, and then a harmless one in which a flaky test fails.
The workflow's steps really run, so the bot reads a true log. Its comments are kept in
`.tools/bench/releases`.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import yaml

from benchmarks.planted import PYTHON, RELEASES
from benchmarks.rig import ENVIRONMENTS, UV
from tests.support import programs
from tests.support.gitea import GiteaServer, free_port
from tests.support.gitea_world import GiteaWorld
from tests.support.images import postgres_image
from tests.support.postgres import Postgres
from tests.support.projects import FLAKEBOT
from tests.support.world import git, until

KEPT = ENVIRONMENTS / "releases"
VERSION = "3.11"
PATIENCE = 1800
FOR_SET_UP = ("PIP_INDEX_URL", "PIP_CERT", "SSL_CERT_FILE", "npm_config_registry")


def source(name, release):
    """The release's files, downloaded once."""
    if not (KEPT / name).exists():
        with tempfile.TemporaryDirectory() as folder:
            pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", name]
            subprocess.run(
                [*(["npm", "pack", "-s"] if "@" in release.spec else pip), release.spec], cwd=folder
            )
            shutil.unpack_archive(next(Path(folder).iterdir()), f"{folder}/out")
            (tree,) = Path(folder, "out").iterdir()
            subprocess.run(["sh", "-ec", release.restore], cwd=tree, check=True, stdout=sys.stderr)
            shutil.copytree(
                tree, KEPT / name, ignore=shutil.ignore_patterns("node_modules", "*.egg-info", ".git*")
            )
    return KEPT / name


def workflow(release, image):
    job = {"runs-on": "ubuntu-latest", "steps": [{"run": step} for step in release.steps], **release.job}
    if "@" not in release.spec:
        job |= {"strategy": {"matrix": {"python": [VERSION]}}, "steps": [PYTHON, *job["steps"]]}
    job["defaults"] = {"run": {"working-directory": release.root}}
    text = yaml.safe_dump({"name": "CI", "on": ["pull_request"], "jobs": {"test": job}})
    return text.replace("postgres:15", image)


class Ci:
    """Runs the workflow's steps on a commit, as a runner would."""

    def __init__(self, world, release, folder):
        self.world, self.release, self.tree = world, release, folder / "ci"
        subprocess.run([UV, "venv", "--quiet", "--python", VERSION, folder / "venv"], check=True)
        self.env = os.environ | {"CI": "true", "VIRTUAL_ENV": str(folder / "venv")}
        self.env["PATH"] = f"{folder}/venv/bin:{os.environ['PATH']}"
        git(folder, "clone", "--quiet", world.folder, self.tree)

    def red_log(self, sha, tries):
        git(self.tree, "fetch", "--quiet")
        git(self.tree, "checkout", "--quiet", "--force", sha)
        *installs, tests = self.release.steps
        for step in installs:
            if (done := self._run(step)).returncode:
                raise RuntimeError(done.stdout)
        for _ in range(tries):
            if (done := self._with_services(tests)).returncode:
                return f"::group::Run {tests}\n{tests}\n::endgroup::\n{done.stdout}"
        raise RuntimeError(f"the planted fault made no test fail:\n{done.stdout}")

    def _with_services(self, step):
        if "services" not in self.release.job:
            return self._run(step)
        with Postgres() as server:
            return self._run(f"export PGHOST=127.0.0.1 PGPORT={server.port}; {step}")

    def _run(self, step):
        merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.run(
            ["bash", "-ec", step], cwd=self.tree / self.release.root, env=self.env, **merged
        )


def serve(stack, world, folder, log):
    port = free_port()
    own = {
        "DATA": folder / "data",
        "PORT": port,
        "NIGHTLY": "false",
        "DRAIN": 0,
        "SETUP_ENV": ",".join(FOR_SET_UP),
    }
    env = os.environ | world.bot_env() | {f"FLAKEBOT_{name}": str(value) for name, value in own.items()}
    bot = stack.enter_context(subprocess.Popen([FLAKEBOT, "serve"], env=env, stderr=log))
    stack.callback(bot.terminate)

    def listens():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False).is_success

    until(listens, "the bot to listen")
    world.send_webhooks_to(f"http://127.0.0.1:{port}/webhook")


def answer(world, ci, change, expected, record):
    """Whether the bot's answer to this pull request is right, the answer, and the seconds that it took."""
    pull = world.open_pull(change)
    log = ci.red_log(pull.sha, tries=1 if expected == "regression" else 30)
    world.end_ci(pull.sha, log=log)
    started = time.monotonic()
    state = until(
        lambda: (s := world.status(pull.sha)) and s.state != "pending" and s.state, timeout=PATIENCE
    )
    seconds = time.monotonic() - started
    said = "\n".join(world.bot_said(pull.number))
    print(log[-5000:], said, world.status(pull.sha), sep="\n\n", file=record, flush=True)
    names = ("regression", "new-flake", "flake", "broken", "inconclusive", "not-reproduced", "error")
    said = re.sub("These counts alone would make it `.*`", "", said)
    verdicts = [name for name in names if f"`{name}`" in said]
    right = verdicts == [expected] and (state == "success") == (expected == "flake")
    return right, f"{', '.join(verdicts) or 'none'}{'' if right else f' (wrong; {state})'}", seconds


def measure(gitea, name):
    release = RELEASES[name]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flakebot-release-")))
        tree, image = source(name, release), ""
        record = stack.enter_context((KEPT / f"{name}.log").open("w"))
        if "services" in release.job:
            # The image is made here, since a machine that runs benchmarks may reach no registry.
            image = stack.enter_context(postgres_image(locale=(locales := english(folder))))
            os.environ["LOCPATH"] = str(locales.parent)
            stack.callback(os.environ.pop, "LOCPATH")
        world = stack.enter_context(GiteaWorld(gitea))
        shutil.copytree(tree, world.folder / release.root, dirs_exist_ok=True)
        world.commit({".gitea/workflows/ci.yml": workflow(release, image)})
        subprocess.run([FLAKEBOT, "init"], cwd=world.folder, check=True, stdout=subprocess.DEVNULL)
        print((world.folder / ".flakebot.toml").read_text().partition("\n[ci")[0], file=record, flush=True)
        world.commit({})
        ci = Ci(world, release, folder)
        serve(stack, world, folder, record)

        path, old, new = release.regression
        text, file = (tree / path).read_text(), os.path.join(release.root, path)
        assert old in text
        first = answer(world, ci, {file: text.replace(old, new)}, "regression", record)
        world.commit(
            {os.path.join(release.root, release.flake[0]): textwrap.dedent(release.flake[1]).lstrip()}
        )
        harmless = "\nUNUSED = 1\n" if path.endswith(".py") else "\n// Unused.\n"
        return first, answer(world, ci, {file: text + harmless}, "flake", record)


def english(folder):
    folder.chmod(0o755)  # PostgreSQL runs as another user.
    subprocess.run(["localedef", "-i", "en_US", "-f", "UTF-8", folder / "en_US.UTF-8"], check=True)
    return folder / "en_US.UTF-8"


def main(names):
    if unknown := set(names) - RELEASES.keys():
        sys.exit(f"unknown: {', '.join(sorted(unknown))}. Choose from {', '.join(RELEASES)}.")
    programs.extend_path()
    os.environ["PATH"] += f":{Path(UV).parent}"
    KEPT.mkdir(parents=True, exist_ok=True)
    print(
        "| Shape | Release | Regression | First verdict | Flake | Second verdict |\n|---|---|---|--:|---|--:|"
    )
    right = 0
    with GiteaServer() as gitea:
        for name in names:
            try:
                answers = measure(gitea, name)
            except (RuntimeError, TimeoutError, subprocess.CalledProcessError) as error:
                print(f"{name} could not be measured: {error}", file=sys.stderr)
                continue
            right += all(each[0] for each in answers)
            cells = " | ".join(f"{said} | {seconds:.0f} s" for _, said, seconds in answers)
            print(f"| {RELEASES[name].shape} | {RELEASES[name].spec} | {cells} |", flush=True)
    print(f"\nBoth right on {right} of {len(names)}.")


if __name__ == "__main__":
    main(sys.argv[1:] or list(RELEASES))
