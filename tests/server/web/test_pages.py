import httpx
import lxml.html
import pytest

from flakebot.server.web import pages
from tests.support.results import FLAKE, TEST


@pytest.fixture(scope="module")
def client(site):
    headers = {"Authorization": f"Bearer {site.password}"}
    with httpx.Client(base_url=site.url, headers=headers, trust_env=False) as client:
        yield client


def listed(client, **filters):
    return [each["test"] for each in client.get("api/tests", params=filters).json()["tests"]]


def test_the_costliest_test_comes_first(client):
    first = client.get("api/tests").json()["tests"][0]
    assert (first["test"], first["blocked_pulls"], first["lost_seconds"]) == (TEST, [7], 840)
    assert (first["ci"], first["issue"]["number"]) == ({"runs": 71, "failures": 4}, 1)


def test_filters(client, site):
    assert listed(client, repo="Owner/Shop", cause="", state="", q="") == [TEST, "test_rerun"]
    assert listed(client, cause="tolerance") == [TEST, site.awkward.test]
    assert listed(client, state="closed") == ["test_cured"]
    assert listed(client, state="no-issue") == ["test_rerun"]
    assert listed(client, state="no-issue", days=1) == []
    assert listed(client, q=" SLOPE") == [TEST]


def test_the_next_page_keeps_the_filters(client, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_SIZE", 2)
    first = lxml.html.fromstring(client.get("", params={"repo": "owner/shop", "state": "all"}).text)
    second = lxml.html.fromstring(client.get(first.xpath("//a[@rel='next']/@href")[0]).text)
    assert [each.text_content() for each in second.xpath("//tbody//a[@class='id']")] == ["test_cured"]
    assert not second.xpath("//a[@rel='next']")


def test_a_tests_history_and_results(client):
    history = client.get("api/test", params={"repo": "owner/shop", "test": TEST}).json()
    assert [sum(commit[key] for commit in history["commits"]) for key in ("failures", "runs")] == [5, 72]
    assert [(each["pull"], each["result"]["repro"]) for each in history["results"]] == [
        (None, FLAKE.repro.command),
        (7, FLAKE.repro.command),
    ]
    assert history["current"]["diagnosis"] == history["results"][0] and history["current"]["patch"] is None
    query = {"repo": "owner/shop", "test": TEST}
    assert "This test is flaky" in client.get("test", params=query).text
    assert "not at fault" in client.get("test", params=query | {"result": history["results"][1]["id"]}).text
    assert "No experiment" in client.get("test", params=query | {"test": "test_rerun"}).text


def test_the_queue_has_progress(client):
    running = client.get("api/queue").json()["jobs"][0]
    assert (running["state"], running["progress"]["head"]) == ("running", {"runs": 40, "failures": 3})


def test_a_repository_that_is_no_longer_watched_does_not_show(client):
    for page in ("?state=all", "queue", "api/tests?state=all", "api/queue"):
        assert "test_private" not in client.get(page).raise_for_status().text
    assert client.get("api/test?repo=owner/gone&test=test_private").status_code == 404


@pytest.mark.parametrize(
    ("address", "status", "named"),
    [
        ("?cause=gremlins", 400, "cause"),
        ("api/tests?days=99999999999", 400, "days"),
        ("api/tests?page=0", 400, "page"),
        ("api/nothing", 404, "nothing at this address"),
        ("api/scan?repo=owner/gone", 404, "does not watch"),
        (f"test?repo=owner/shop&test={TEST}&days=0", 400, "days"),
        ("api/tests?repo=%00", 404, "does not watch"),
        ("test?repo=owner/shop", 400, "test"),
        ("test?repo=owner/shop&test=nothing%00%ff", 404, "never seen"),
        (f"test?repo=owner/shop&test={TEST}&result={10**30}", 404, "not among"),
    ],
)
def test_a_bad_address_is_explained(client, address, status, named):
    reply = client.get(address)
    assert reply.status_code == status
    is_api = address.startswith("api")
    assert named in (
        reply.json()["error"] if is_api else lxml.html.fromstring(reply.text).findtext(".//main/p")
    )
    assert reply.headers["Cache-Control"] == "no-store"
