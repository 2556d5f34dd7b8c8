"""The operator's variables for set-up: which files they name, and what they mean to uv."""

import configparser
import os
import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

UV_FOR_PIP = {
    "PIP_INDEX_URL": "UV_INDEX_URL",
    "PIP_EXTRA_INDEX_URL": "UV_EXTRA_INDEX_URL",
    "PIP_CONSTRAINT": "UV_CONSTRAINT",
    "PIP_TRUSTED_HOST": "UV_INSECURE_HOST",
    "PIP_DEFAULT_TIMEOUT": "UV_HTTP_TIMEOUT",
    "PIP_CERT": "SSL_CERT_FILE",
}


def for_installers(variables: Mapping[str, str]) -> dict[str, str]:
    """Operators configure pip, and uv reads none of its variables."""
    added = {theirs: variables[ours] for ours, theirs in UV_FOR_PIP.items() if variables.get(ours)}
    if links := variables.get("PIP_FIND_LINKS"):
        added["UV_FIND_LINKS"] = ",".join(links.split())
    if "UV_EXTRA_INDEX_URL" in added:
        added["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # What pip does, and so what CI did.
    if variables.get("PIP_NO_INDEX", "").lower() in ("1", "true", "yes", "on"):
        added["UV_OFFLINE"] = "1"
    if system := ssl.get_default_verify_paths().openssl_cafile:
        added = ({"SSL_CERT_FILE": system} if os.path.exists(system) else {}) | added
    if authorities := variables.get("SSL_CERT_FILE") or added.get("SSL_CERT_FILE"):
        added |= dict.fromkeys(("NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"), authorities)
    return added | dict(variables)


def from_pip_conf(environ: Mapping[str, str], *more: Path) -> dict[str, str]:
    """The user's pip settings, as variables. Without them a private package would be sought in public."""
    home = environ.get("XDG_CONFIG_HOME") or "~/.config"
    files = [
        "/etc/pip.conf",
        "~/.pip/pip.conf",
        f"{home}/pip/pip.conf",
        *more,
        environ.get("PIP_CONFIG_FILE"),
    ]
    ini = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error, UnicodeError):
        ini.read(os.path.expanduser(file) for file in files if file)
    settings = (pair for section in ("global", "install") if section in ini for pair in ini.items(section))
    return {f"PIP_{key.upper().replace('-', '_')}": " ".join(value.split()) for key, value in settings}


def named_files(variables: Mapping[str, str]) -> list[Path]:
    """Certificates, wheel folders and the like. A top folder such as /tmp is too much to show."""
    found = []
    for value in variables.values():
        for word in (value, *re.split(r"[\s,]+", value)):
            path = Path(os.path.normpath(unquote(word[7:]) if word.startswith("file://") else word))
            if path.is_absolute() and os.path.exists(path) and (path.is_file() or len(path.parts) > 2):
                found.append(path)
    return list(dict.fromkeys(found))
