"""Container images made from this machine's own programs, so that no registry is needed."""

import re
import subprocess
import tarfile
import tempfile
import uuid
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

from tests.support.programs import need

TOOLS = ("sh", "cat", "cp", "find", "id", "ls", "mkdir", "rm", "touch")
# It takes the variables of the official image.
START_POSTGRES = """#!/bin/sh -e
echo "${POSTGRES_PASSWORD:?is not set}" >/tmp/password
initdb --no-sync --no-locale -E UTF8 -A scram-sha-256 -U "${POSTGRES_USER:-postgres}" --pwfile /tmp/password
exec "$@" -c fsync=off -c unix_socket_directories=/run/postgresql
"""


@contextmanager
def local_image(files, texts, changes):
    """`files` maps paths in the image to the host's. Yields the image's name, and removes it afterwards."""
    name, podman = f"localhost/flakebot-test-{uuid.uuid4().hex[:12]}", need("podman")
    files = {f"/bin/{tool}": need(tool) for tool in TOOLS} | files
    linked = subprocess.run(
        ["ldd", *filter(lambda p: Path(p).is_file(), files.values())], capture_output=True
    )
    files |= {path: path for path in re.findall(r"\s(/\S+) \(0x", linked.stdout.decode())}
    texts = {
        "/etc/passwd": "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
        "/name": name,
    } | texts
    with tempfile.NamedTemporaryFile(suffix=".tar") as file:
        with tarfile.open(file.name, "w", dereference=True) as archive:
            for inside, source in files.items():
                archive.add(source, inside)
            for inside, text in texts.items():
                entry = tarfile.TarInfo(inside.lstrip("/"))
                entry.size, entry.mode = len(text), 0o755
                archive.addfile(entry, BytesIO(text.encode()))
        options = [f"--change={change}" for change in changes]
        subprocess.run(
            [podman, "import", "--quiet", *options, file.name, name], check=True, capture_output=True
        )
    try:
        yield name
    finally:
        subprocess.run([podman, "rmi", name], capture_output=True)


def postgres_image(locale=None):
    """`locale` is a folder that `localedef` made."""
    programs = Path(need("initdb")).resolve().parent
    asked = subprocess.check_output([programs / "pg_config", "--sharedir", "--pkglibdir"], text=True)
    share, modules = map(Path, asked.split())
    own = [programs / name for name in ("initdb", "postgres", "psql", "pg_isready")]
    own += [*modules.glob("plpgsql.so"), *modules.glob("dict_snowball.so"), *modules.glob("utf8_and_iso*.so")]
    data = [path for path in share.iterdir() if path.name not in ("man", "extension", "tsearch_data")]
    data += [*share.glob("extension/plpgsql*"), *share.glob("tsearch_data/*.stop")]
    return local_image(
        {str(path): str(path) for path in (*own, *data)}
        | ({f"/usr/lib/locale/{locale.name}": str(locale)} if locale else {}),
        {"/usr/local/bin/start": START_POSTGRES, "/run/postgresql/keep": ""},
        [
            f"ENV PATH=/usr/local/bin:/bin:{programs}",
            "ENV PGDATA=/var/lib/postgresql/data",
            "VOLUME /var/lib/postgresql/data",
            "EXPOSE 5432",
            'ENTRYPOINT ["start"]',
            'CMD ["postgres"]',
        ],
    )
