"""A job's services, each in a sandbox, on a network that they share with only one process at a time."""

import contextlib
import os
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from flakebot.model.job_host import Service
from flakebot.runners.launcher import Launcher, Stream, kill, run_to_end, tail
from flakebot.sandbox import Sandbox, View
from flakebot.sandbox.image import Image
from flakebot.sandbox.network import Network
from flakebot.workspaces.folders import copy, remove
from flakebot.workspaces.sandboxed.errors import DO_WITHOUT, SetupFailed

READY_SECONDS = 300
# Services that take longer to start would use up a budget, so they are handed on as they were left.
RENEWAL_SECONDS = 10
NOT_COPIED = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "proc", "sys", "dev", "tmp")


@dataclass(frozen=True, slots=True)
class _Running:
    service: Service
    image: Image
    launcher: Launcher
    process: subprocess.Popen[bytes]
    log: IO[bytes]

    def check(self) -> None:
        if status := self.process.poll():
            raise self.failed(f"ended with status {status}")

    def failed(self, how: str) -> SetupFailed:
        reason = f"the service {self.service.name} ({self.service.image}) {how}"
        return SetupFailed(reason, tail(self.log, 3000), DO_WITHOUT)

    def why_not_ready(self, network: Network) -> str:
        # While it makes its first database, a server may answer on a Unix socket alone, and then start anew.
        ports = {inner for _, inner in self.service.ports} or set(self.image.ports)
        if ports and not ports & network.listening():
            return f"nothing listens on port {min(ports)}"
        if not (health := self.service.health):
            return ""
        done = run_to_end(self.launcher, ["/bin/sh", "-c", health], cwd=Path("/"), env={}, timeout=30)
        return "" if done.status == 0 else f"its health check fails: {done.output.strip()[-200:] or health}"


@dataclass(slots=True)
class _Set:
    """All of the job's services, once."""

    launcher: Launcher
    network: Network
    running: list[_Running]
    stack: contextlib.ExitStack
    seconds: float
    """To start."""
    user: subprocess.Popen[bytes] | None = None
    _calls: int = field(init=False)

    def __post_init__(self) -> None:
        self._calls = self.network.calls()

    @property
    def free(self) -> bool:
        return self.user is None or self.user.returncode is not None

    @property
    def worth_renewing(self) -> bool:
        return self.seconds < RENEWAL_SECONDS and self.network.calls() > self._calls


class ServedLauncher:
    """Each process gets services that nothing has used, as a run of CI does.

    What one trial left in a database could otherwise fail all later ones, on both commits alike.
    """

    def __init__(
        self,
        services: Sequence[tuple[Service, Image]],
        sandbox: Sandbox,
        launcher: Callable[[Network | None, Path], Launcher],
        folder: Path,
        stop: threading.Event,
    ) -> None:
        """`launcher` takes a network and its hosts file. No trial sees `folder`."""
        self._services, self._sandbox, self._launcher = services, replace(sandbox, visible=()), launcher
        self._folder, self._stop = folder, stop
        self._sets: list[_Set] = []
        self._coming: deque[Future[_Set]] = deque()
        self._lock = threading.Lock()
        # Threads of their own, since a caller may be pinned to one core, and a service would stay there.
        cores = (0, os.sched_getaffinity(0))
        self._starter = ThreadPoolExecutor(None, "services", os.sched_setaffinity, cores)
        folder.mkdir()
        names = " ".join(service.name for service, _ in services)
        (folder / "hosts").write_text(f"127.0.0.1 localhost {names}\n::1 ip6-localhost\n")
        self._any = launcher(None, folder / "hosts")

    @property
    def environ(self) -> Mapping[str, str]:
        return self._any.environ

    def has(self, program: str) -> bool:
        return self._any.has(program)

    def start(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        stdin: Stream = subprocess.DEVNULL,
        output: Stream = subprocess.DEVNULL,
        pass_fds: Sequence[int] = (),
    ) -> subprocess.Popen[bytes]:
        taken = self._take()
        try:
            for each in taken.running:
                each.check()
            taken.user = taken.launcher.start(
                argv, cwd=cwd, env=env, stdin=stdin, output=output, pass_fds=pass_fds
            )
            return taken.user
        finally:
            with self._lock:
                self._sets.append(taken)

    def close(self) -> None:
        self._starter.shutdown()
        for each in (*self._sets, *(each.result() for each in self._coming if not each.exception())):
            each.stack.close()

    def _take(self) -> _Set:
        with self._lock:
            for each in [each for each in self._sets if each.free]:
                self._sets.remove(each)
                if not each.worth_renewing:
                    return each
                self._starter.submit(each.stack.close)
                # One more is kept on its way, so that the next process need not wait for it.
                while len(self._coming) < 2:
                    self._coming.append(self._starter.submit(self._start_all))
            coming = self._coming.popleft() if self._coming else self._starter.submit(self._start_all)
        return coming.result()

    def _start_all(self) -> _Set:
        began = time.monotonic()
        forwards = {pair for service, _ in self._services for pair in service.ports if pair[0] != pair[1]}
        with contextlib.ExitStack() as stack:
            network = stack.enter_context(contextlib.closing(Network(forwards)))
            running = [self._start(service, image, network, stack) for service, image in self._services]
            for each in running:
                while each.process.poll() is None and (why := each.why_not_ready(network)):
                    if self._stop.wait(0.1):
                        raise each.failed("was cancelled")
                    if time.monotonic() > began + READY_SECONDS:
                        raise each.failed(f"was not ready in {READY_SECONDS} s, as {why}")
            launcher = self._launcher(network, self._folder / "hosts")
            return _Set(launcher, network, running, stack.pop_all(), time.monotonic() - began)

    def _start(
        self, service: Service, image: Image, network: Network, stack: contextlib.ExitStack
    ) -> _Running:
        home = Path(tempfile.mkdtemp(dir=self._folder))
        stack.callback(remove, home)
        files = self._own_files(image, home)
        view = View(aliases=files, image=image, user=image.unprivileged(), shared_network=network, bare=True)
        launcher = self._sandbox.launcher(view, service.env)
        command = service.command or (() if service.entrypoint else image.command)
        argv = [*(service.entrypoint or image.entrypoint), *command]
        if not argv or not ("/" in argv[0] or launcher.has(argv[0])):
            raise SetupFailed(f"the image of the service {service.name} has nothing to run", "", DO_WITHOUT)
        log = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        process = launcher.start(argv, cwd=Path("/", image.folder), env={}, output=log)
        stack.callback(kill, process)
        return _Running(service, image, launcher, process, log)

    def _own_files(self, image: Image, home: Path) -> dict[Path, Path]:
        """A writable copy of all but the system's programs, by the paths at which it appears."""
        declared = {
            Path("/", os.path.normpath(f"/{each}").lstrip("/")) for each in (*image.volumes, image.folder)
        }
        tops = {Path("/", entry.name) for entry in image.root.iterdir() if entry.name not in NOT_COPIED}
        files: dict[Path, Path] = {}
        for path in sorted((tops | declared) - {Path("/"), Path("/tmp")}):
            outer = next((each for each in files if path.is_relative_to(each)), None)
            place = files[outer] / path.relative_to(outer) if outer else home / str(len(files))
            if outer is None and (source := image.real(path)) and source.is_dir():
                copy(source, place)
            elif path not in declared or os.path.realpath(place) != str(place) or place.is_file():
                continue
            place.mkdir(parents=True, exist_ok=True)
            files |= {} if outer else {path: place}
        if etc := files.get(Path("/etc")):
            (etc / "hosts").unlink(missing_ok=True)
            copy(self._folder / "hosts", etc / "hosts")
        return files
