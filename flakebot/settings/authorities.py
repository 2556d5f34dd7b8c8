"""The certificate authorities that every client of the forge trusts.

Left alone, httpx, requests and git each read another variable, and only git knows the system's store.
"""

import os
import ssl
from pathlib import Path

VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR")


def authorities() -> Path | None:
    """A file or a folder. None leaves each client to its own default."""
    system = None if os.environ.get("SSL_CERT_DIR") else ssl.get_default_verify_paths().cafile
    return _named() or (Path(system) if system else None)


def authorities_for_git() -> dict[str, str]:
    named = _named()
    return {"GIT_SSL_CAPATH" if named.is_dir() else "GIT_SSL_CAINFO": str(named)} if named else {}


def _named() -> Path | None:
    """`SSL_CERT_DIR` may hold a list, which requests cannot take."""
    values = (os.environ.get(name, "") for name in VARIABLES)
    return next((Path(each).absolute() for each in values if each and os.pathsep not in each), None)
