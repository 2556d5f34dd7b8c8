"""A report on two runs, as a comment on a forge."""

from flakebot.diverge.results import Divergence
from flakebot.render import escape
from flakebot.render.divergence.outline import OutlineSection, of_divergence
from flakebot.render.text import clip

_LONGEST = 600


def to_markdown(result: Divergence) -> str:
    """The answer and the first difference, with the rest folded away."""
    outline = of_divergence(result)
    sections = [_section(section) for section in outline.sections]
    parts = [f"**{escape.code(clip(outline.title, _LONGEST))}** {outline.badge}. {_prose(outline.answer)}"]
    shown = 1 if outline.differs else len(sections)
    parts += sections[:shown]
    if sections[shown:]:
        parts.append(escape.folded("Evidence", "\n\n".join(sections[shown:])))
    return "\n\n".join(parts)


def _section(section: OutlineSection) -> str:
    parts = [f"**{escape.text(section.heading)}**"] if section.heading else []
    if section.columns:
        parts.append(escape.table(section.columns, [list(map(_prose, row)) for row in section.rows]))
    elif section.rows:
        parts.append("\n".join(f"- {_prose(label)}: {_prose(value)}" for label, value in section.rows))
    return "\n\n".join([*parts, *map(_prose, section.prose)])


def _prose(untrusted: str) -> str:
    return escape.prose(clip(untrusted, _LONGEST))
