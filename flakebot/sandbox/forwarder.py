"""Holds a network open until its input ends, and forwards ports inside it. It runs as a script."""

import asyncio
import contextlib
import functools
import os
import sys
from pathlib import Path

HOST = "127.0.0.1"


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while chunk := await reader.read(65536):
        writer.write(chunk)
        await writer.drain()
    writer.write_eof()


async def _forward(port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        answers, onward = await asyncio.open_connection(HOST, port)
        with contextlib.closing(onward):
            await asyncio.gather(_pump(reader, onward), _pump(answers, writer))


async def main(pairs: list[str]) -> None:
    # As in a container, any user may listen on port 80.
    with contextlib.suppress(OSError):
        Path("/proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("0")
    for outer, inner in (map(int, pair.split(":")) for pair in pairs):
        await asyncio.start_server(functools.partial(_forward, inner), HOST, outer)
    print(os.getpid(), flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # Nobody reads it from here on.
    await asyncio.to_thread(sys.stdin.read)
    os._exit(0)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
