"""Checked against cmark-gfm, the parser that GitHub uses, and against a real Gitea."""

import re

import cmarkgfm
import lxml.html
import pytest
from cmarkgfm.cmark import Options
from hypothesis import example, given, settings
from hypothesis import strategies as st

from flakebot.render import escape
from flakebot.render.markdown import results_markdown
from flakebot.render.text import harmless, one_line
from tests.support.results import AWKWARD, saying
from tests.support.world import until

PIECES = [*"`\\|*_~$#!@<>&[]():-+=. \n\ta1é", "```", "<!--", "-->", "<b>", "://", "www.", "&lt;", "1. "]
untrusted = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(one_line)


def on_github(markdown):
    html = cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE)
    return lxml.html.fragment_fromstring(html, create_parent="div")


def tags(page):
    return [element.tag for element in page.iterdescendants()]


def visible(element):
    return element.text_content().replace("\u200b", "")


def outside_code(page):
    return "\n".join(page.xpath("//text()[not(ancestor::code)]"))


@settings(max_examples=300)
@given(untrusted)
@example("1. a")
@example("---")
def test_text_reads_as_it_was_written(text):
    page = on_github(escape.text(text))
    assert tags(page) == ["p"]
    assert visible(page[0]) == one_line(text)


@settings(max_examples=300)
@given(untrusted)
def test_code_reads_as_it_was_written(text):
    page = on_github(escape.code(text))
    assert tags(page) == ["p", "code"]
    assert visible(page[0]) == one_line(text)


@settings(max_examples=300)
@given(untrusted)
def test_prose_makes_nothing_but_code(text):
    page = on_github(escape.prose(text))
    assert set(tags(page)) <= {"p", "code"}
    assert not re.search(r"@\w|#\d", outside_code(page))


@settings(max_examples=200)
@given(untrusted)
def test_a_block_can_be_copied_exactly(text):
    markdown = escape.block(text, "sh")
    page = on_github(f"{markdown}\n\nafter")
    assert tags(page) == ["pre", "code", "p"]
    assert page[0].text_content().strip("\n") == text.strip("\n")
    assert "<!--" not in markdown


@settings(max_examples=200)
@given(untrusted)
def test_a_cell_stays_a_cell(text):
    page = on_github(escape.table(["a", "b", "c"], [[escape.code(text), escape.text(text), "end"]]))
    assert [visible(cell) for cell in page.xpath("//td")] == [one_line(text), one_line(text), "end"]


def test_a_title_keeps_the_name_and_refers_to_nothing():
    assert escape.title("tests/a.py::TestB::test_c[1-2]") == "tests/a.py::TestB::test_c[1-2]"
    assert not re.search(r"@\w|#\d|\n", escape.title("test[@writer #1\n]"))


def report(text):
    return results_markdown([saying(text), saying(text)])


def structure(page):
    return [tag for tag in tags(page) if tag != "code"]


@pytest.mark.parametrize("text", AWKWARD, ids=range(len(AWKWARD)))
def test_no_field_of_a_result_adds_markup_on_github(text):
    # A reason of several lines is shown as a log, so the plain twin has as many lines.
    plain = "plain\nwords" if "\n" in text else "plain"
    markdown = report(text)
    page = on_github(markdown)
    assert structure(page) == structure(on_github(report(plain)))
    assert not re.search(r"@\w|[#!]\d|GH-\d|://|:smile:", outside_code(page))
    assert "<!--" not in markdown
    assert harmless(markdown) == markdown


def test_no_field_of_a_result_adds_markup_or_reaches_anyone_on_gitea(gitea_world):
    world = gitea_world

    def on_gitea(markdown):
        body = {"Text": markdown, "Mode": "comment", "Context": f"{world.url}/{world.repo}"}
        reply = world.http.post(
            f"/repos/{world.repo}/markdown", json=body, headers={"Authorization": f"token {world.token}"}
        )
        return lxml.html.fragment_fromstring(reply.raise_for_status().text, create_parent="div")

    def layout(page):
        # Gitea wraps and colours code blocks in its own ways.
        return [e.tag for e in page.xpath(".//*[not(ancestor-or-self::code)]") if e.tag != "div"]

    def references():
        return [event for event in world.api("GET", "/issues/1/timeline") or [] if "ref" in event["type"]]

    assert world.open_issue("A bystander", by="owner") == 1
    for text in AWKWARD:
        plain = "plain\nwords" if "\n" in text else "plain"
        assert layout(on_gitea(report(text))) == layout(on_gitea(report(plain))), text
    for text in (AWKWARD[1], AWKWARD[4], AWKWARD[5]):
        world.open_issue(escape.title(text), report(text), by="flakebot")

    control = world.open_issue("A real reference", "See #1", by="flakebot")
    assert [event["ref_issue"]["number"] for event in until(references)] == [control]
