import lxml.html
import pytest

from flakebot.model.errors import UserError
from flakebot.model.result import Proof, Result, Verdict
from flakebot.render.html import to_html, write_html
from flakebot.render.text import harmless
from tests.support.results import AWKWARD, FLAKE, TEST, saying


def test_the_file_holds_the_whole_result_and_needs_no_other(tmp_path):
    write_html([FLAKE], tmp_path / "report.html")
    page = lxml.html.parse(tmp_path / "report.html").getroot()
    for expected in (TEST, "not at fault", FLAKE.repro.command, "1.9% to 3.4%", "the bound, 0.08", "0/3,000"):
        assert expected in page.get_element_by_id("main").text_content()
    assert all(address.startswith(("#", "data:")) for _, _, address, _ in page.iterlinks())


def test_every_kind_of_result_has_a_place():
    results = [Result(TEST, verdict) for verdict in (None, *Verdict, *Proof)]
    badges = lxml.html.fromstring(to_html(results)).xpath("//article//*[contains(@class, 'badge')]/text()")
    assert badges == ["soak", *Verdict, *Proof]


@pytest.mark.parametrize("untrusted", AWKWARD, ids=range(len(AWKWARD)))
def test_untrusted_text_stays_text(untrusted, tmp_path):
    def elements(page):
        return [(element.tag, sorted(element.attrib)) for element in page.iter() if element.tag != "code"]

    write_html([saying(untrusted)], tmp_path / "report.html")
    page = lxml.html.parse(tmp_path / "report.html").getroot()
    plain = lxml.html.fromstring(to_html([saying("plain\nwords" if "\n" in untrusted else "plain")]))
    assert elements(page) == elements(plain)
    assert page.xpath("//*[@class='repro']//code")[0].text == harmless(untrusted)


def test_a_file_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(UserError, match=r"missing/report\.html: No such file"):
        write_html([FLAKE], tmp_path / "missing/report.html")
