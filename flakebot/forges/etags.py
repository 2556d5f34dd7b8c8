"""Replies that are kept for conditional requests. GitHub does not count a 304 against the hourly limit."""

import zlib
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass

MAX_BYTES = 64 * 2**20
# About what an entry takes beside its body.
_OVERHEAD = 1024


@dataclass(frozen=True, slots=True)
class Kept:
    etag: str
    link: str
    packed: bytes

    @property
    def text(self) -> str:
        return zlib.decompress(self.packed).decode()


class KeptReplies:
    """Past `limit` bytes, the one that was used longest ago goes. The caller holds a lock."""

    def __init__(self, limit: int = MAX_BYTES) -> None:
        self._room = limit
        self._kept: OrderedDict[str, Kept] = OrderedDict()

    def get(self, address: str) -> Kept | None:
        if address in self._kept:
            self._kept.move_to_end(address)
        return self._kept.get(address)

    def keep(self, address: str, headers: Mapping[str, str], text: str) -> None:
        if address in self._kept:
            self._drop(address)
        kept = Kept(headers["etag"], headers.get("link", ""), zlib.compress(text.encode(), 1))
        self._kept[address] = kept
        self._room -= len(kept.packed) + _OVERHEAD
        while self._room < 0:
            self._drop(next(iter(self._kept)))

    def _drop(self, address: str) -> None:
        self._room += len(self._kept.pop(address).packed) + _OVERHEAD
