"""One rank's two files: events as JSON lines, and the raw numbers that they point into.

This is version 1 of the format. A trace is a folder with two files for each rank of each process:
`rank-0.jsonl` and `rank-0.bin`, or `main.*` where there are no ranks. Ranks may share a folder, and a new
trace replaces the files of its own ranks. Readers ignore keys that they do not know.

The first line has `format`, `version`, `byteorder`, `rank`, `level` and `reference`. A line `{"full": true}`
marks the cap. Every other line is an event:

- `kind`: `function`, `module`, `operation`, `gradient` or `parameter`.
- `name`, `module`, `type`: its name, and the path and class of the module around it.
- `phase`, `step`, `time`: `forward`, `backward` or `optimizer`; the step; microseconds since 1970.
- `task`: `main`, or the thread's place in the family tree. `2.1` is the first child of the second.
- `file`, `line`, `code`: the source line.
- `inputs`, `args`, `inner`: the CRC-32 of its inputs; an operation's scalar arguments; the number of events
  inside the call.
- `tags`, `flaw`, `error`: any of `random`, `collective` and `custom`; `nan` or `inf`; the absolute and
  relative error against the reference.
- `outputs`: for each array its `dtype`, `shape`, `crc` and `offset` into the `.bin` file, and for a sampled
  one `stride`.

A whole array is its raw elements in row-major order. A sampled one is every `stride`-th element, and then 33
float64 sums: over 32 equal runs of elements, and over the rest. Arrays up to `LARGE_BYTES` are whole until a
quarter of the cap is spent.

The CRC always covers every element. From 130,304 bytes, a tensor or NumPy array is read as rows of 509 64-bit
integers. The CRC is then of the wrapping sums of the columns, then of the rows, then of the bytes left over.
"""

from __future__ import annotations

import array
import json
import math
import sys
import threading
from collections.abc import Sequence
from typing import Any

from .arrays import Array

FORMAT = "flakebot-trace"
VERSION = 1
EVENTS, VALUES = ".jsonl", ".bin"

SMALL = 512
"""Arrays of up to this many elements are always kept whole."""
LARGE_BYTES = 8 * 2**20
"""Larger arrays are kept whole only on request, so that one of them cannot spend the allowance."""
SAMPLES = 256
BLOCKS = 32

_FULL = b'{"full":true}\n'
_UNSIGNED: dict[int, Any] = {1: "B", 2: "H", 4: "I", 8: "Q"}
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Writer:
    """Unbuffered: ranks are often killed or leave through `os._exit`, and a fork would copy a buffer."""

    def __init__(self, stem: str, header: dict[str, Any], max_bytes: int) -> None:
        self._events = open(stem + EVENTS, "wb", buffering=0)  # noqa: SIM115
        self._values = open(stem + VALUES, "wb", buffering=0)  # noqa: SIM115
        self._lock = threading.RLock()
        self._room = max_bytes - len(_FULL)
        self._allowance = max_bytes // 4
        self._offset = 0
        self._last: dict[str, Any] = {}
        self.open = True
        self._line({"format": FORMAT, "version": VERSION, "byteorder": sys.byteorder, **header})

    def write(self, event: dict[str, Any], outputs: Sequence[Array], keep: str, masked: Any = None) -> None:
        """`keep` is `whole`, `sketch` or `early`: whole while the allowance lasts.

        `masked` says whether the inputs held minus infinity. If so it is a mask, and not a fault.
        """
        with self._lock:
            if not self.open:
                return
            event["outputs"] = records = [self._store(output, keep) for output in outputs]
            flaws = {record.get("holds") for record in records}
            if "nan" in flaws:
                event["flaw"] = "nan"
            elif "inf" in flaws or ("-inf" in flaws and not (masked and masked())):
                event["flaw"] = "inf"
            self._line(event)

    def close(self) -> None:
        with self._lock:
            self.open = False
            self._events.close()
            self._values.close()

    def _store(self, output: Array, keep: str) -> dict[str, Any]:
        data = output.data
        record: dict[str, Any] = {"dtype": output.dtype, "shape": list(output.shape), "crc": output.crc}
        # A container returns what its last child did.
        if keep != "whole" and all(self._last.get(key) == value for key, value in record.items()):
            return self._last
        record["offset"] = self._offset
        early = keep == "early" and len(data) <= min(LARGE_BYTES, self._allowance)
        if output.size <= SMALL or early or (keep == "whole" and len(data) < self._room // 2):
            self._allowance -= len(data)
            flaw = output.flaw()
            self._bytes(data)
        else:
            # An odd stride does not fall in step with rows whose length is a power of two.
            record["stride"] = stride = output.size // SAMPLES | 1
            sums = output.sums(BLOCKS)
            flaw = "" if math.isfinite(sum(sums)) else output.flaw()
            sample = data.cast(_UNSIGNED[len(data) // output.size])[::stride]
            self._bytes(sample.tobytes() + array.array("d", sums).tobytes())
        if flaw:
            record["holds"] = flaw
        self._last = record
        return record

    def _bytes(self, data: bytes | memoryview) -> None:
        if self._fits(len(data)):
            self._values.write(data)
            self._offset += len(data)

    def _line(self, record: dict[str, Any]) -> None:
        line = (_encode(record) + "\n").encode()
        if self._fits(len(line)):
            self._events.write(line)

    def _fits(self, length: int) -> bool:
        self._room -= length
        if self.open and self._room < 0:
            self._events.write(_FULL)
            self.close()
        return self.open
