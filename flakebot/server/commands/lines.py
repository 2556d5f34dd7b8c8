"""Which lines of a comment are said to the bot: those that a forge shows as the author's own plain text."""

from collections.abc import Iterator
from itertools import pairwise

from markdown_it import MarkdownIt

from flakebot.forges.values import MAX_BODY

# Emphasis, links, escapes and entities stay off, or `__init__` and `a*b*c` in an id would be respelled.
_MARKDOWN = MarkdownIt("zero", {"html": True}).enable(
    ["blockquote", "code", "fence", "list", "html_block", "heading", "backticks", "html_inline", "newline"]
)
# What copying from a web page brings along.
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060"))


def command_lines(body: str, prefix: str) -> list[str]:
    """What follows the prefix, for each line that begins with it."""
    if len(body) > MAX_BODY:  # Only Gitea takes so much. Half a line could be another command.
        body = body[:MAX_BODY].rpartition("\n")[0]
    if prefix.lower() not in body.lower():
        return []
    split = (line.split(maxsplit=1) for line in _plain_lines(body.translate(_INVISIBLE)))
    return ["".join(words[1:]).strip() for words in split if words and words[0].lower() == prefix.lower()]


def _plain_lines(body: str) -> Iterator[str]:
    blocks = _MARKDOWN.parse(body)
    for opening, block in pairwise(blocks):
        if opening.type == "paragraph_open" and opening.level == 0:
            pieces = (
                "\n" if piece.type.endswith("break") else _as_typed(piece.markup, piece.content)
                for piece in block.children or ()
            )
            yield from "".join(pieces).split("\n")


def _as_typed(backticks: str, content: str) -> str:
    """A code span or an HTML comment may go on over several lines, none of which is a line of its own."""
    return backticks + content.replace("\n", " ") + backticks
