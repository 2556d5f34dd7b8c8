"""Results as a page that needs no other file. The dashboard is built from the same templates."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from flakebot.model.errors import UserError
from flakebot.model.result import Result
from flakebot.render import bisection, histogram, place, text, wording
from flakebot.render.scan import wording as scan_wording
from flakebot.stats.intervals import percent


def write_html(results: Sequence[Result], path: Path) -> None:
    write_page(to_html(results), path)


def to_html(results: Sequence[Result]) -> str:
    return templates().get_template("report.html").render(results=results)


def write_page(page: str, path: Path) -> None:
    try:
        Path(path).write_text(page, encoding="utf-8")
    except OSError as error:
        raise UserError(f"cannot write the page to {path}: {error.strerror}") from error


@cache
def templates(*packages: str) -> Environment:
    """The templates of these packages and our own. A page extends `page.html`."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, "flakebot.render")]),
        autoescape=True,
        finalize=_harmless,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for shaper in (
        text.duration,
        text.excerpt,
        text.number,
        text.bound,
        percent,
        text.plural,
        text.sentence,
    ):
        environment.filters[shaper.__name__] = shaper
    environment.filters.update(prose=_prose, name=_name)
    environment.globals.update(
        wording=wording,
        bisection=bisection,
        scan_wording=scan_wording,
        Place=place.Place,
        fitted=place.fitted,
        bars=histogram.bars,
        style=_asset("page.css"),
        script=_asset("page.js"),
        policy=content_policy(),
    )
    return environment


@cache
def content_policy() -> str:
    """Lets a page run our one style sheet and our one script, and nothing that a test printed."""
    style, script = (
        base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode()
        for name in ("page.css", "page.js")
    )
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; "
        "img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'"
    )


def _asset(name: str) -> Markup:
    return Markup((files("flakebot.render") / "templates" / name).read_text(encoding="utf-8"))


def _harmless(value: object) -> object:
    if isinstance(value, Markup):
        return Markup(text.harmless(value))
    return text.harmless(value) if isinstance(value, str) else value


def _prose(prose: str) -> Markup:
    pieces = text.spans(prose)
    return Markup().join(Markup("<code>{}</code>").format(piece) if code else piece for piece, code in pieces)


def _name(test: str) -> Markup:
    """A test's id with its file set back, and a place to break the line after it."""
    file, separator, name = test.rpartition("::") if "[" not in test else test.partition("::")
    if not (file and name):
        return Markup.escape(test)
    return Markup('<span class="soft">{}</span><wbr>{}').format(file + separator, name)
