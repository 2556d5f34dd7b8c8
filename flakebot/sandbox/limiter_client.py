"""The bot's side of the limiter."""

import dataclasses
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from flakebot.runners.launcher import kill
from flakebot.sandbox import limiter
from flakebot.sandbox.limiter import Limits


class LimiterClient:
    """One limiter, and the thread that is the parent of all that it guards.

    bubblewrap's --die-with-parent follows the thread that started it, and callers' threads come and go.
    This one ends only with the bot or with the limiter, so no sandbox is ever left unguarded.
    """

    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-S", limiter.__file__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
                start_new_session=True,
            )
        # The first caller may be pinned to a core that burners fill.
        os.sched_setaffinity(self.process.pid, os.sched_getaffinity(os.getpid()))
        self._parent = ThreadPoolExecutor(1, "sandbox-parent")
        threading.Thread(target=self._end_with_limiter, daemon=True).start()

    def start(
        self, spawn: Callable[[], subprocess.Popen[bytes]], limits: Limits, fds: Mapping[str, int]
    ) -> subprocess.Popen[bytes]:
        cores = sorted(os.sched_getaffinity(0))

        def spawn_on_the_callers_cores() -> subprocess.Popen[bytes]:
            os.sched_setaffinity(0, cores)
            return spawn()

        process = self._parent.submit(spawn_on_the_callers_cores).result()
        order = {"group": process.pid, "limits": dataclasses.asdict(limits), "fds": list(fds)}
        try:
            socket.send_fds(self._socket, [json.dumps(order).encode()], list(fds.values()))
        except OSError:
            kill(process)
            raise
        return process

    def _end_with_limiter(self) -> None:
        self.process.wait()
        self._parent.shutdown()
        self._socket.close()


_lock = threading.Lock()
_client: LimiterClient | None = None


def limiter_client() -> LimiterClient:
    global _client
    with _lock:
        if _client is None or _client.process.returncode is not None:
            _client = LimiterClient()
        return _client
