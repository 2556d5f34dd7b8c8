"""The operator's rules, and the launcher that applies them.

A checkout's `.git` holds no address and no credential, and `setup_env` values arrive through a pipe. There is
no system-call filter.
"""

import contextlib
import errno
import functools
import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flakebot.model.errors import UserError
from flakebot.runners.launcher import Finished, Stream, run_to_end
from flakebot.sandbox.limiter import Limits
from flakebot.sandbox.limiter_client import limiter_client
from flakebot.sandbox.toolchains import find_toolchains, installation
from flakebot.sandbox.view import NAME_SERVICE, PROBE, View, mounts, system_paths

# The host's own name may stand for an address that the sandbox lacks, which breaks torch.distributed.
ISOLATION = ("--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--hostname", "localhost")
SKELETON = ("--proc", "/proc", "--dev", "/dev")
IN_MEMORY = ("--tmpfs", "/dev/shm", "--tmpfs", "/tmp")
READ_ONLY = ("--remount-ro", "/dev", "--remount-ro", "/")

REMEDIES = {
    "uid map": "AppArmor is probably denying user namespaces to bwrap, as Ubuntu does since 23.10",
    "RTM_NEWADDR": "AppArmor is probably denying user namespaces to bwrap, as Ubuntu does since 23.10",
    "/proc": "parts of /proc are covered; a container needs systempaths=unconfined",
    "namespace": "user namespaces are off, or a container's seccomp profile forbids them",
    "slave": "a container's AppArmor profile forbids mounts",
}


class NoSandbox(UserError):
    """bubblewrap does not work here. The message says why, and what to do."""


@dataclass(frozen=True, slots=True)
class Sandbox:
    """The operator's rules for all set-up and trials."""

    limits: Limits = Limits()
    hidden: Sequence[Path] = ()
    """Never shown, even inside a folder that is: the data folder, the settings file, key files."""
    visible: Sequence[Path] = ()
    """Shown read-only, beside the system and the toolchains: data sets, model weights."""
    devices: Sequence[Path] = ()
    """Such as `/dev/nvidia0`."""
    trial_network: bool = False
    enabled: bool = True
    """False is the operator's opt-out: the environment is still cleared, and nothing else holds."""

    def launcher(self, view: View, environ: Mapping[str, str] = {}) -> "SandboxLauncher":
        return SandboxLauncher(self, view, environ)

    def check(self) -> None:
        """Raise `NoSandbox` unless a process really starts inside, and a limit really stops one."""
        if sys.platform != "linux":
            raise NoSandbox("the bot and its sandbox need Linux; on other systems use the container image")
        if not self.enabled:
            return
        for path in (*self.visible, *self.devices):
            if not path.exists():
                raise NoSandbox(f"the sandbox is set to show {path}, which does not exist")
        finished = self._try("")
        if finished.status != 0:
            said = finished.output.strip() or f"bwrap ended with status {finished.status}"
            remedy = next((f" ({why})" for sign, why in REMEDIES.items() if sign in said), "")
            raise NoSandbox(f"the sandbox does not work: {said}{remedy}; see docs/trust.md")
        finished = replace(self, limits=Limits(memory=1))._try("import time; time.sleep(60)")
        if "memory limit" not in finished.output:
            raise NoSandbox(f"the sandbox starts, but its limits do not hold here: {finished.output.strip()}")

    def _try(self, code: str) -> Finished:
        python = Path(sys.executable).resolve()
        launcher = self.launcher(View(readable=installation(python)))
        return run_to_end(launcher, [str(python), "-ISc", code], cwd=Path("/tmp"), env={}, timeout=60)


class SandboxLauncher:
    """Each process gets a sandbox of its own: its own /tmp, loopback interface and process ids.

    As in a shell, one that a signal ended has the status 128 plus that signal.
    """

    def __init__(self, sandbox: Sandbox, view: View, environ: Mapping[str, str]) -> None:
        tools = find_toolchains()
        self._limits = sandbox.limits
        self._view = view
        own = view.image.env if view.image else tools.environ
        self._environ = {"LANG": "C.UTF-8", "HOME": "/tmp", **own, **environ}
        self._command: list[str] = []
        self._options: list[str] = []
        self._network = ["--share-net"] if view.network or view.shared_network else []
        if sandbox.enabled:
            system = NAME_SERVICE if view.image else (*system_paths(), *tools.paths)
            shared = [] if view.bare else [*system, PROBE, *sandbox.visible]
            shared += [Path("/sys")] if sandbox.devices else []
            enter = view.shared_network.enter if view.shared_network else ()
            self._command = [*enter, *_bubblewrap(os.environ.get("PATH"))]
            self._options = [
                *(() if view.user is None else ("--uid", str(view.user), "--gid", str(view.user))),
                *SKELETON,
                *IN_MEMORY,
                *mounts(view, shared, [Path.home(), *sandbox.hidden]),
                *(word for device in sandbox.devices for word in ("--dev-bind", str(device), str(device))),
                *READ_ONLY,
            ]

    @property
    def environ(self) -> Mapping[str, str]:
        return self._environ

    def has(self, program: str) -> bool:
        return self._finds(program, self._environ["PATH"])

    def _finds(self, program: str, search: str) -> bool:
        if (image := self._view.image) is None:
            return shutil.which(program, path=search) is not None
        own = (*self._view.writable, *self._view.readable)
        places = (Path("/", folder, program) for folder in search.split(":"))
        inside = (p if any(map(p.is_relative_to, own)) else f"{image.root}{p}" for p in places)
        return any(map(os.path.lexists, inside))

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
        environ = {**self._environ, **env}
        popen: Callable[..., subprocess.Popen[Any]] = functools.partial(
            subprocess.Popen, stdin=stdin, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
        )
        if not self._command:
            return limiter_client().start(
                lambda: popen(argv, cwd=cwd, env=environ, pass_fds=pass_fds), self._limits, {}
            )
        if "/" not in argv[0] and not self._finds(argv[0], environ["PATH"]):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), argv[0])

        # Variables go through a pipe. In the arguments any user could read them,
        # and in bubblewrap's own environment an LD_PRELOAD would run outside the sandbox.
        variables = (word for pair in environ.items() for word in ("--setenv", *pair))
        # bubblewrap refuses --hostname without the last word, so it gives up if we die before sending that.
        words = [*self._options, "--chdir", str(cwd), *variables, "--unshare-all"]
        if any("\0" in word for word in words):
            raise ValueError("embedded null byte")
        options, feed = os.pipe()
        with open(feed, "wb", buffering=0) as pipe:
            (info, tell), (wait, gate) = os.pipe(), os.pipe()
            try:
                flags = ["--args", str(options), "--info-fd", str(tell), "--block-fd", str(wait)]
                command = [*self._command, *flags, *self._network, "--", *argv]
                process = limiter_client().start(
                    lambda: popen(command, cwd="/", env={}, pass_fds=[*pass_fds, options, tell, wait]),
                    self._limits,
                    {"info": info, "gate": gate, **_if_file(output)},
                )
            finally:
                for fd in (options, info, tell, wait, gate):
                    os.close(fd)
            # bubblewrap waits for these, so nothing runs that the limiter has not heard of.
            unsent = b"".join(os.fsencode(word) + b"\0" for word in words)
            with contextlib.suppress(BrokenPipeError):  # It gave up, and its output says why.
                while unsent:
                    unsent = unsent[pipe.write(unsent) :]
        return process


def _if_file(output: Stream) -> dict[str, int]:
    """A pipe needs no limit: its writer waits for the reader."""
    fd = output if isinstance(output, int) else output.fileno()
    return {"output": fd} if fd >= 0 and stat.S_ISREG(os.fstat(fd).st_mode) else {}


@functools.cache
def _bubblewrap(search: str | None) -> tuple[str, ...]:
    if not (program := shutil.which("bwrap", path=search)):
        raise NoSandbox("the sandbox needs bwrap, which is not on PATH; install the package bubblewrap")
    usage = subprocess.run([program, "--help"], capture_output=True, text=True).stdout
    # Since 0.8. Nested user namespaces would open much of the kernel to the code inside.
    return (program, *ISOLATION, *(["--disable-userns"] if "--disable-userns" in usage else []))
