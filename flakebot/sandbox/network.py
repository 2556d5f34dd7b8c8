"""A loopback interface that several sandboxes share, and that leads nowhere else."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from flakebot.model.errors import CannotRun
from flakebot.sandbox import forwarder

LISTENING = "0A"


class Network:
    """It ends with `close`, or with the bot."""

    def __init__(self, forwards: Iterable[tuple[int, int]]) -> None:
        """Connections to the first port of each pair go on to the second."""
        if not (nsenter := shutil.which("nsenter")):
            raise CannotRun("services need nsenter, which is not on PATH; install the package util-linux")
        own = ["--unshare-user", "--unshare-net", "--cap-drop", "ALL", "--cap-add", "CAP_NET_ADMIN"]
        script = [sys.executable, "-I", "-S", forwarder.__file__, *(f"{a}:{b}" for a, b in forwards)]
        self._holder = subprocess.Popen(
            ["bwrap", *own, "--dev-bind", "/", "/", "--", *script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ},
            start_new_session=True,
        )
        assert self._holder.stdout is not None
        if not (said := self._holder.stdout.readline()).strip().isdigit():
            said += self._holder.communicate()[0]
            raise CannotRun(f"the services' network cannot be made: {said.decode(errors='replace').strip()}")
        self._process = Path("/proc", str(int(said)))
        # By descriptor, since another process may get the holder's id if it is killed.
        self._fds = {kind: os.open(self._process / "ns" / kind, os.O_RDONLY) for kind in ("user", "net")}
        places = (f"--{kind}=/proc/{os.getpid()}/fd/{fd}" for kind, fd in self._fds.items())
        self.enter = (nsenter, "--preserve-credentials", *places, "--")
        """Goes before a command that is to run in it."""

    def listening(self) -> set[int]:
        tables = (path.read_text() for path in self._process.glob("net/tcp*"))
        rows = (line.split() for table in tables for line in table.splitlines()[1:])
        return {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == LISTENING}

    def calls(self) -> int:
        """How many connections and datagrams have come in so far."""
        rows = [line.split() for line in (self._process / "net/snmp").read_text().splitlines()]
        counts = {
            names[0] + name: count
            for names, row in zip(rows[::2], rows[1::2], strict=True)
            for name, count in zip(names, row, strict=True)
        }
        return int(counts["Tcp:PassiveOpens"]) + int(counts["Udp:InDatagrams"])

    def close(self) -> None:
        self._holder.communicate()
        while self._fds:
            os.close(self._fds.popitem()[1])
