"""Tiny real projects for the runners, and a way to run trials in them."""

import os
import shutil
import subprocess
import textwrap
import threading
import time
from contextlib import closing, contextmanager

from flakebot.model.condition import Condition
from flakebot.model.profile import Profile
from flakebot.model.trial import Seeds
from flakebot.runners.protocol import Checkout, Request

CARGO_TOML = '[package]\nname = "demo"\nversion = "0.1.0"\nedition = "2021"\n'
GO_MOD = "module example.test/demo\n\ngo 1.22\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
    return folder


def checkout_of(folder, files, **settings):
    (folder / "scratch").mkdir(parents=True)
    return Checkout(write(folder / "tree", files), folder / "scratch", **settings)


def request(test, condition=None, runs=1, timeout=120.0, seeds=None, **more):
    seeds = seeds or [Seeds(n + 1, n + 1, n + 1) for n in range(runs)]
    more = {"deadline": time.monotonic() + 600, "stop": threading.Event(), **more}
    return Request(test, condition or Condition(), seeds, timeout, **more)


class Project:
    def __init__(self, factory, folder, files, profile=None, **settings):
        self.checkout = checkout_of(folder, files, **settings)
        self.tree = self.checkout.tree
        self.runner = factory(self.checkout, profile or Profile())

    def trials(self, test, condition=None, **more):
        worker = self.runner.worker(self.tree, self.checkout.scratch / "worker")
        try:
            return list(worker.run(request(test, condition, **more)))
        finally:
            worker.close()

    @contextmanager
    def worker(self):
        """For many single trials, which then share their collected processes."""
        with closing(self.runner.worker(self.tree, self.checkout.scratch / "worker")) as worker:
            yield lambda test, condition: list(worker.run(request(test, condition)))[0]  # noqa: RUF015

    def trial(self, test, condition=None, **more):
        [trial] = self.trials(test, condition, **more)
        return trial

    def shell(self, command):
        """Run in a copy, as a user would in their own checkout."""
        copy = self.tree.with_name("user")
        if not copy.exists():
            shutil.copytree(self.tree, copy, symlinks=True)
        return subprocess.run(
            ["sh", "-c", command],
            cwd=copy,
            env={**os.environ, "TMPDIR": str(copy.parent)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=600,
        )
