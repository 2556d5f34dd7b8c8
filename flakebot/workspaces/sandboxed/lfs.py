"""Downloading files from Git LFS, by its batch API. git-lfs would obey a commit's `.lfsconfig`."""

import hashlib
import os
import re
import ssl
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx

POINTER = re.compile(rb"version https://git-lfs\S+\s+oid sha256:([0-9a-f]{64})\s+size (\d{1,15})\s*")
MEDIA_TYPE = "application/vnd.git-lfs+json"
BATCH = 100


def could_be_pointer(path: Path) -> bool:
    return os.path.isfile(path) and not path.is_symlink() and path.stat().st_size <= 1024


def read_pointer(path: Path) -> tuple[str, int] | None:
    """The id and the size of the file that it stands for."""
    if not could_be_pointer(path):
        return None
    return (found[1].decode(), int(found[2])) if (found := POINTER.fullmatch(path.read_bytes())) else None


def download(url: str, token: str | None, sizes: Mapping[str, int], store: Path) -> None:
    """Each into `store`, under its id. One that the server lacks, or sends wrong, is left out."""
    wanted = [{"oid": oid, "size": size} for oid, size in sizes.items() if not (store / oid).exists()]
    if not wanted or not url.startswith(("https://", "http://")):
        return
    address = f"{url.rstrip('/').removesuffix('.git')}.git/info/lfs/objects/batch"
    with httpx.Client(timeout=120, verify=ssl.create_default_context()) as http:
        for start in range(0, len(wanted), BATCH):
            reply = http.post(
                address,
                json={"operation": "download", "transfers": ["basic"], "objects": wanted[start:][:BATCH]},
                headers={"Accept": MEDIA_TYPE, "Content-Type": MEDIA_TYPE},
                auth=("x-access-token", token) if token else httpx.USE_CLIENT_DEFAULT,
            )
            if reply.is_server_error:
                reply.raise_for_status()
            with suppress(ValueError, LookupError, TypeError):
                for each in reply.json()["objects"]:
                    if each["oid"] in sizes and "actions" in each:
                        _save(http, each["actions"]["download"], sizes[each["oid"]], store / each["oid"])


def _save(http: httpx.Client, action: Any, size: int, target: Path) -> None:
    """The request carries what the server asked for, and not the token."""
    digest = hashlib.sha256()
    with (
        http.stream("GET", action["href"], headers=action.get("header"), follow_redirects=True) as reply,
        tempfile.NamedTemporaryFile(dir=target.parent) as draft,
    ):
        for chunk in reply.iter_bytes():
            digest.update(chunk)
            draft.write(chunk)
            if draft.tell() > size:
                return
        draft.flush()
        if digest.hexdigest() == target.name:
            with suppress(FileExistsError):
                os.link(draft.name, target)
