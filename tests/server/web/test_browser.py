"""The pages in real Chromium."""

from dataclasses import replace

import pytest

from flakebot.model.trial import Tally
from flakebot.render.html import write_html
from flakebot.server.web.responses import link
from tests.support.programs import need, need_module
from tests.support.results import FLAKE, TEST

SLOPE = link("test", repo="owner/shop", test=TEST)

# The lowest contrast of any text against the colours stacked behind it, by WCAG's formula.
LOWEST_CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const paint = (colour) => { pen.fillStyle = colour; pen.fillRect(0, 0, 1, 1); };
  const behind = (e) => { if (e) { behind(e.parentElement); paint(getComputedStyle(e).backgroundColor); } };
  const linear = (v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
  const light = () => [0.2126, 0.7152, 0.0722].reduce(
    (sum, share, i) => sum + share * linear(pen.getImageData(0, 0, 1, 1).data[i] / 255), 0.05);
  const isText = (node) => node.nodeType == Node.TEXT_NODE && node.data.trim();
  const hasText = (e) => e.checkVisibility() && [...e.childNodes].some(isText);
  return Math.min(...[...document.querySelectorAll("body *")].filter(hasText).map((e) => {
    behind(e);
    const back = light();
    paint(getComputedStyle(e).color);
    return Math.max(back / light(), light() / back);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    need_module("playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium"))


@pytest.fixture
def page(browser):
    """Fails the test on any error in a script, and on anything that the content policy refuses."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    context.set_default_timeout(120_000)
    page, errors = context.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda said: "Content Security Policy" in said.text and errors.append(said.text))
    yield page
    context.close()
    assert errors == []


def log_in(page, site, address=""):
    page.goto(site.url + address)
    page.get_by_label("Password").fill(site.password)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Log out").wait_for()


def tab_to(page, label):
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == label:
            return
    pytest.fail(f"the keyboard does not reach {label}")


def copied(page):
    page.get_by_text("Copied").wait_for()
    return page.evaluate("navigator.clipboard.readText()")


def test_from_the_login_to_a_copied_repro_by_keyboard_alone(page, site):
    log_in(page, site)
    tab_to(page, TEST)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    tab_to(page, "Copy")
    page.keyboard.press("Enter")
    assert copied(page) == FLAKE.repro.command


def test_filtering_and_logging_out(page, site):
    log_in(page, site)
    page.get_by_label("State").select_option(label="Closed")
    with page.expect_navigation():
        page.get_by_role("button", name="Filter").click()
    assert page.locator("tbody a.id").all_inner_texts() == ["test_cured"]
    with page.expect_navigation():
        page.get_by_role("button", name="Log out").click()
    assert page.goto(site.url).status == 401


def test_the_queue_moves_by_itself_and_says_when_it_cannot(page, site):
    log_in(page, site, "queue")
    site.store.jobs.update(site.job, progress=replace(site.job.progress, head=Tally(9, 120), done=0.75))
    page.get_by_text("9/120").wait_for()
    assert page.locator("progress").get_attribute("value") == "0.75"
    page.context.clear_cookies()
    page.get_by_text("Out of date").wait_for()


def test_every_page_fits_a_phone_reads_in_light_and_dark_and_runs_no_failure_text(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    log_in(page, site)
    for address in ("", "queue", SLOPE, link("test", repo="owner/lab", test=site.awkward.test)):
        assert page.goto(site.url + address).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator("main img, main script").count() == 0
        backgrounds = set()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate(LOWEST_CONTRAST) >= 4.5
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2


def test_the_file_works_from_disk_with_no_request(page, tmp_path):
    command = "python - <<'END'\n\tprint('<b> & é')\nEND"
    write_html([replace(FLAKE, repro=replace(FLAKE.repro, command=command))], tmp_path / "report.html")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    page.get_by_role("button", name="Copy").click()
    assert copied(page) == command
    assert asked == [(tmp_path / "report.html").as_uri()]
