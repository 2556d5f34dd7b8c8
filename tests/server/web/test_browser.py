"""The pages in real Chromium. All tests share one browser and one server."""

from dataclasses import replace

import pytest

from flakebot.model.trial import Tally
from flakebot.render.html import write_html
from flakebot.server.web.responses import link
from flakebot.store.jobs import JobState
from tests.server.web import stories
from tests.server.web.stories import BUSY
from tests.support.history import Scribe
from tests.support.programs import need, need_module
from tests.support.results import FLAKE, TEST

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


@pytest.fixture(scope="module", autouse=True)
def _stories(site):
    stories.tell(site.store)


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


def about(test):
    return link("test", repo=stories.REPO, test=test)


def follow(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def listed(page):
    return page.locator("tbody a.id").all_text_contents()


def section(page, heading):
    return page.locator("section", has=page.get_by_role("heading", name=heading))


def fact(page, name):
    return page.locator("dt", has_text=name).locator("+ dd").inner_text()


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


def test_a_test_s_page_leads_with_its_diagnosis_and_later_results_are_history(page, site):
    log_in(page, site, about(BUSY))
    assert "This test is flaky: its bound is too tight" in page.locator(".answer").inner_text()
    assert section(page, "Make it fail").locator("code").inner_text() == FLAKE.repro.command
    assert page.locator("#history .badge").all_inner_texts()[:2] == ["error", "regression"]
    with page.expect_navigation():
        page.locator("#history tr", has_text="regression").get_by_role("link", name="triage").click()
    said = page.locator("main").inner_text()
    assert "From its history" in said and "This change broke the test" in said
    assert "60 trials with this change, and 0/60 without this change" in said
    follow(page, "See how the test stands now")
    assert "This test is flaky" in page.locator(".answer").inner_text()


def test_a_flake_that_a_pull_request_found_is_told_as_the_default_branch_s(page, site):
    log_in(page, site, about(stories.FROM_A_PULL))
    said = page.locator("main").inner_text()
    assert "Widen it" in page.locator(".answer").inner_text() and "Commit ba5eba5eba" in said
    assert "this change" not in said.lower() and "on base" not in said


def test_a_proven_fix_leads_until_the_test_fails_again(page, site):
    log_in(page, site)
    for test, answer in ((stories.CURED, "This test is fixed"), (stories.MENDING, "Merge #31")):
        page.goto(site.url + about(test))
        assert answer in page.locator(".answer").inner_text()
        assert "60/60 without" in fact(page, "Proof of the fix")
        assert "fails every time" not in page.locator("main").inner_text()
    page.goto(site.url + about(stories.RELAPSED))
    assert "This test is flaky" in page.locator(".answer").inner_text()
    assert page.get_by_text("Proof of the fix").count() == 0


def test_the_patch_the_first_bad_commit_the_quarantine_and_the_scan_are_shown(page, site):
    log_in(page, site, about(BUSY))
    assert "ab12cd34 in #4: Sample fewer points (writer; 98% sure)" in fact(page, "First bad commit")
    section(page, "The patch").get_by_role("button", name="Copy").click()
    assert copied(page) == stories.PATCH.diff
    assert "It failed 2/14" in fact(page, "Latest scan")
    follow(page, "See the scan")
    assert listed(page) == [BUSY] and "Of 212 tests, 1 flaked" in page.locator("main").inner_text()
    assert page.request.get(site.url + "api/scan").json()["scan"]["tests"] == 212
    page.get_by_label("Repository").select_option("owner/shop")
    follow(page, "Show", "button")
    assert "has not been scanned yet" in page.locator("main").inner_text()

    page.goto(site.url + about(stories.LISTED))
    assert "until 2031-01-31, under issue #15. 1 failure let through" in fact(page, "Quarantine")
    assert "came to 0.09" in fact(page, "Latest scan")


def test_after_back_the_filters_match_the_rows(page, site):
    log_in(page, site)
    rows = listed(page)
    page.get_by_label("State").select_option(label="Closed")
    page.get_by_label("Days").fill("7")
    page.get_by_role("searchbox").fill("cured")
    follow(page, "Filter", "button")
    assert listed(page) == ["test_cured", stories.CURED]
    page.go_back()
    assert listed(page) == rows
    values = page.locator("[role=search] [name]").evaluate_all("all => all.map((each) => each.value)")
    assert values == ["", "", "", "active", "30"]


def test_the_days_decide_what_is_listed_and_are_kept_on_the_way_to_a_test(page, site):
    log_in(page, site, "?days=1")
    assert listed(page) == []
    page.goto(site.url)
    assert stories.QUIET not in listed(page)
    follow(page, "1 test that last failed earlier")
    assert stories.QUIET in listed(page)
    page.goto(site.url + "?days=60")
    assert page.locator("tr", has_text=BUSY).locator("b").inner_text() == "9"
    follow(page, BUSY)
    assert fact(page, "Pull requests blocked in 60 days") == "9"
    follow(page, "Tests")
    assert page.get_by_label("Days").input_value() == "60"


def test_a_copy_of_the_cookie_is_useless_after_logging_out(page, site):
    log_in(page, site)
    cookies = page.context.cookies()
    follow(page, "Log out", "button")
    page.context.add_cookies(cookies)
    assert page.goto(site.url).status == 401


def test_a_page_past_the_end_and_an_unknown_address_lead_back_to_the_list(page, site):
    log_in(page, site, "?page=9&state=closed")
    assert page.url == site.url + "?state=closed" and len(listed(page)) == 2
    for address in ("nothing", "no/such/page", "../nothing/here"):
        assert page.goto(site.url + address).status == 404
        follow(page, "Back to the flaky tests")
        assert page.url == site.url


def test_plots_share_one_labelled_scale_and_the_other_charts_explain_themselves(page, site):
    def dot_and_ticks(rate):
        table = page.locator("table.rates").first
        marks = (table.locator("tbody tr", has_text=rate).locator("circle"), *table.locator("svg text").all())
        dot, *ticks = (box["x"] + box["width"] / 2 for box in (each.bounding_box() for each in marks))
        return dot, dict(zip(table.locator("svg text").all_text_contents(), ticks, strict=True))

    log_in(page, site, about(BUSY))
    assert "square root" in page.locator(".histogram caption").inner_text()
    assert page.locator(".key span").all_inner_texts() == [
        "always passed",
        "failed in some jobs",
        "failed in all",
    ]
    follow(page, "See the commits tried")
    fourteen, ticks = dot_and_ticks("14%")
    assert ticks["10%"] < fourteen < ticks["50%"]
    with page.expect_navigation():
        page.locator("#history tr", has_text="regression").get_by_role("link", name="triage").click()
    always, ticks = dot_and_ticks("60/60")
    assert always == pytest.approx(ticks["100%"], abs=2)


def test_a_phone_shows_the_rate_and_the_whole_command(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    log_in(page, site)
    assert "11% on the default branch (3/27)" in page.locator("tr", has_text=BUSY).inner_text()
    follow(page, BUSY)
    command = section(page, "Make it fail").locator("pre")
    assert command.evaluate("(pre) => pre.clientWidth > 320 && pre.scrollWidth == pre.clientWidth")


def test_ended_jobs_are_in_order_of_their_end_and_chores_show_only_when_they_fail(page, site):
    log_in(page, site, "queue")
    titles = [row.split("\n")[0] for row in section(page, "Ended lately").locator("th").all_inner_texts()]
    assert titles[:3] == ["Nightly triage", "Read a command", "Triage CI run 4"] and len(titles) == 4


def test_the_queue_moves_on_after_a_link_was_opened_in_a_new_tab_and_says_when_it_cannot(page, site):
    page.context.route("https://forge.invalid/**", lambda route: route.fulfill(body="the forge"))
    log_in(page, site, "queue")
    with page.context.expect_page() as tab:
        page.get_by_role("link", name="#7").click(modifiers=["Control"])
    tab.value.close()
    Scribe(site.store).job("A job that moves the others", state=JobState.RUNNING)
    site.store.jobs.update(site.job, progress=replace(site.job.progress, head=Tally(9, 120), done=0.75))
    page.get_by_text("9/120").wait_for()
    assert page.locator("progress").get_attribute("value") == "0.75"
    assert page.evaluate("document.activeElement.textContent") == "#7"
    page.context.clear_cookies()
    page.get_by_text("Out of date").wait_for()
    assert not page.get_by_text("keeps itself up to date").is_visible()


def test_every_page_fits_a_phone_reads_in_light_and_dark_and_runs_no_failure_text(page, site):
    page.set_viewport_size({"width": 360, "height": 700})
    log_in(page, site)
    for address in (
        "",
        "queue",
        "scan",
        about(BUSY),
        about(stories.CURED),
        link("test", repo="owner/lab", test=site.awkward.test),
    ):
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
