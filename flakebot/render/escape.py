"""Keeps untrusted text as text in the Markdown of GitHub and Gitea.

Nothing that passes through here can mention a person, refer to or close an issue, link, add HTML,
leave its table cell or code block, or hold the `<!--` with which the bot's markers begin.
"""

import html
import re
from collections.abc import Iterable, Sequence

from flakebot.render.text import harmless, one_line, spans

# Forges look for mentions and references after the Markdown is parsed, so a backslash does not stop
# them. A space of no width does.
_GAP = "\u200b"
_LIVE = re.compile(r"@|[#!](?=\d)|\bGH-(?=\d)|:(?=//)|\bwww(?=\.)|<(?=!--)", re.IGNORECASE)
_DECORATED = re.compile(r":(?=[\w+-]{1,40}:)|\[(?=\[)")  # Emoji, and Gitea's wiki links.

# Brackets are entities because Gitea reads `\[` as the start of a formula.
_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", "[": "&#91;", "]": "&#93;", "|": "&#124;", "`": "&#96;"}
    | {"\\": "&#92;", "*": r"\*", "~": r"\~", "$": r"\$"}
)
_EMPHASIS = re.compile(r"(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[#+=:-]))")


def title(untrusted: str) -> str:
    """For where Markdown is not read but references are: an issue's title, a commit status."""
    return _LIVE.sub(rf"\g<0>{_GAP}", one_line(untrusted))


def text(untrusted: str) -> str:
    """Ordinary text on one line."""
    return _BLOCK_START.sub(r"\1\\", _inline(one_line(untrusted)))


def code(untrusted: str) -> str:
    """A code span, for a test's id, a path or a name."""
    content = one_line(untrusted).replace("<!--", f"<{_GAP}!--") or " "
    ticks = "`" * (_longest_run_of_backticks(content) + 1)
    return f"{ticks} {content} {ticks}" if "`" in content else f"{ticks}{content}{ticks}"


def prose(untrusted: str) -> str:
    """Text on one line, in which `backticks` mark code."""
    pieces = ""
    for piece, is_code in spans(one_line(untrusted)):
        # Two code spans that touch would read as one with a longer delimiter.
        pieces += _GAP * pieces.endswith("`") + code(piece) if is_code else _inline(piece)
    return _BLOCK_START.sub(r"\1\\", pieces)


def block(untrusted: str, language: str = "text") -> str:
    """A code block whose content can be copied exactly. It must start a line, outside any list."""
    content = harmless(untrusted).strip("\n")
    if "<!--" in content:
        return f"<pre><code>{html.escape(content, quote=False)}</code></pre>"
    fence = "`" * max(3, _longest_run_of_backticks(content) + 1)
    return f"{fence}{language}\n{content}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str = "") -> str:
    """Cells are Markdown, as made by `text`, `code` or `prose`. `align` has `l` or `r` for each column."""
    rule = ["--:" if side == "r" else ":--" for side in align.ljust(len(header))]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (header, rule, *rows)
    )


def folded(summary: str, markdown: str) -> str:
    """A section that opens on a click. `summary` is plain text."""
    summary = html.escape(_inert(one_line(summary)))
    return f"<details><summary>{summary}</summary><br>\n\n{markdown}\n\n</details>"


def _inert(line: str) -> str:
    return _DECORATED.sub(rf"\g<0>{_GAP}", _LIVE.sub(rf"\g<0>{_GAP}", line))


def _inline(line: str) -> str:
    return _EMPHASIS.sub(r"\\_", _inert(line).translate(_ESCAPES))


def _longest_run_of_backticks(content: str) -> int:
    return max(map(len, re.findall("`+", content)), default=0)
