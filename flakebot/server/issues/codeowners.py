"""Who owns a file. GitHub reads CODEOWNERS patterns as gitignore does, and Gitea as regular expressions."""

import fnmatch
import re
from collections.abc import Sequence

from flakebot.forges.values import Kind

PLACES: dict[Kind, tuple[str, ...]] = {
    "github": (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"),
    "gitea": ("CODEOWNERS", "docs/CODEOWNERS", ".gitea/CODEOWNERS", ".github/CODEOWNERS"),
}
MAX_OWNERS = 10

_OWNER = re.compile(r"@[A-Za-z0-9][\w.-]*(?:/[\w.-]+)?", re.ASCII)
_WORD = re.compile(r"(?:\\.|[^\s\\])+")


def owners(content: bytes, path: str, forge: Kind) -> list[str]:
    """Users and teams, each with its `@`. On GitHub the last rule that matches wins; on Gitea all count."""
    found: list[str] = []
    for line in content.decode("utf-8-sig", errors="replace").splitlines():
        words = _WORD.findall(re.split(r"(?:^|\s)#", line, maxsplit=1)[0])
        if not words:
            continue
        pattern, names = words[0], [word for word in words[1:] if _OWNER.fullmatch(word)]
        if forge == "gitea" and _matches_expression(pattern, path):
            found += names
        elif _matches_glob(re.sub(r"\\(.)", r"\1", pattern), path):
            found = names  # On Gitea too, since repositories move there with their files.
    return list(dict.fromkeys(found))[:MAX_OWNERS]


def _matches_expression(pattern: str, path: str) -> bool:
    expression = pattern.removeprefix("!").replace("\\\\", "\\")
    # Go matches in linear time and Python does not, so a repeated group or a long path is left alone.
    if re.search(r"\)[*+{]", expression) or len(re.findall(r"[*+{]", expression)) > 4 or len(path) > 200:
        return False
    try:
        return bool(re.fullmatch(expression, path)) != pattern.startswith("!")
    except re.error:
        return False


def _matches_glob(pattern: str, path: str) -> bool:
    anchored = "/" in pattern.rstrip("/")
    parts = [*([] if anchored else ["**"]), *pattern.strip("/").split("/")]
    names = path.split("/")
    ends = _ends(parts, names)
    if pattern.endswith("/*"):  # Unlike in gitignore, this does not reach into subfolders.
        return len(names) in ends
    return any(end < len(names) for end in ends) if pattern.endswith("/") else bool(ends)


def _ends(parts: Sequence[str], names: Sequence[str]) -> set[int]:
    """How many of the path's names the pattern can use up."""
    ends = {0}
    for part in parts:
        if part == "**":
            ends = set(range(min(ends), len(names) + 1)) if ends else ends
        else:
            glob = part.replace("[", "[[]")
            ends = {end + 1 for end in ends if end < len(names) and fnmatch.fnmatchcase(names[end], glob)}
    return ends
