"""Running the project's own test command, with its output passed through and kept."""

import os
import selectors
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from flakebot.signals import on_stop_signal
from flakebot.step.recording import Excused, recording_variables

CHUNK = 1 << 16
NOT_FOUND, NOT_EXECUTABLE = 127, 126


@dataclass(frozen=True, slots=True)
class CommandRun:
    command: tuple[str, ...]
    status: int
    """As a shell would give it."""
    folder: Path | None = None
    """It holds `log` and `records/`. None if the command could not start, or nothing could be kept."""
    pid: int = 0
    cancelled: bool = False


def run_command(command: Sequence[str], folder: Path | None, excused: Excused) -> CommandRun:
    """With no `folder` to write in, or one that is full, the command still runs."""
    variables, log = {}, None
    with suppress(OSError):
        if folder:
            (folder / "records").mkdir(parents=True)
            variables = recording_variables(
                folder / "plugin", folder / "records", command, os.environ, excused
            )
            log = (folder / "log").open("wb", buffering=0)
            log.write(os.fsencode(f"$ {shlex.join(command)}\n"))  # The log's readers take options from it.
    sys.stdout.flush()
    # One pipe keeps the order of the two streams, where they end in one place anyway.
    errors = subprocess.STDOUT if os.path.sameopenfile(1, 2) else subprocess.PIPE
    try:
        process = subprocess.Popen(
            command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=errors, close_fds=False
        )
    except OSError as error:
        print(f"flakebot: cannot run {command[0]}: {error.strerror}", file=sys.stderr)
        return CommandRun(
            tuple(command), NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_EXECUTABLE
        )
    with _signals_passed_to(process) as received, process:
        whole = _copy_output(process, log)
    if log:
        log.close()
    status = process.returncode if process.returncode >= 0 else 128 - process.returncode
    return CommandRun(tuple(command), status, folder if whole else None, process.pid, bool(received))


def _copy_output(process: subprocess.Popen[bytes], log: IO[bytes] | None) -> bool:
    """Returns whether the log has it all. A server that the command leaves running is not waited for."""
    with selectors.DefaultSelector() as selector:
        for pipe, target in ((process.stdout, sys.stdout.buffer), (process.stderr, sys.stderr.buffer)):
            if pipe:
                selector.register(pipe, selectors.EVENT_READ, target)
        reads_after_the_end = 32  # A pipe holds no more.
        while selector.get_map() and reads_after_the_end:
            ended = process.poll() is not None
            ready = selector.select(0 if ended else 0.1)
            reads_after_the_end = reads_after_the_end - ended if ready or not ended else 0
            for key, _ in ready:
                if not (chunk := os.read(key.fd, CHUNK)):
                    selector.unregister(key.fileobj)
                with suppress(OSError):
                    key.data.write(chunk)
                    key.data.flush()
                try:
                    log = log if log and log.write(chunk) == len(chunk) else None
                except OSError:
                    log = None
    return log is not None


@contextmanager
def _signals_passed_to(process: subprocess.Popen[bytes]) -> Iterator[list[int]]:
    received = []

    def forward(number: int) -> None:
        received.append(number)
        if number != signal.SIGINT or not os.isatty(0):  # A terminal sends Ctrl-C to both.
            process.send_signal(number)

    with on_stop_signal(forward):
        yield received
