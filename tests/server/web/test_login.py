import httpx
import pytest

from flakebot.server.web.login import GUESSES_A_MINUTE, SESSION_SECONDS, Login, TooManyGuesses
from flakebot.server.web.routes import dashboard
from tests.support.results import TEST

QUERY = {"repo": "owner/shop", "test": TEST}
RELEASED_COOKIE = "v1.1210600.7ae2b9fb96d069f1e44f0b8d2b165cce12fd9f00b18ebb9ae072e0e64c185f97"


@pytest.fixture
def stranger(site):
    with httpx.Client(base_url=site.url, trust_env=False) as client:
        yield client


def test_with_no_password_there_is_no_dashboard(site):
    assert dashboard(site.store, site.settings.model_copy(update={"dashboard_password": None})).routes == []


@pytest.mark.parametrize(
    "page", ["", "test", "scan", "queue", "api/tests", "api/test", "api/scan", "api/queue"]
)
def test_a_stranger_sees_nothing_and_cannot_tell_what_exists(stranger, page):
    for query in (QUERY, {"repo": "owner/none", "cause": "none"}):
        reply = stranger.get(page, params=query)
        assert reply.status_code == 401
        assert "tolerance" not in reply.text and "Triage of" not in reply.text


def test_a_wrong_password_opens_nothing(stranger):
    reply = stranger.post("login", data={"password": "wrong"})
    assert (reply.status_code, dict(reply.cookies)) == (401, {})
    assert stranger.get("api/tests", headers={"Authorization": "Bearer wröng".encode()}).status_code == 401
    assert stranger.post("login", content=b"x" * 100_000).status_code == 413


@pytest.mark.parametrize(
    ("then", "goes_to"),
    [("queue?", "./queue"), ("test?repo=a", "./test?repo=a"), ("//example.invalid", "./"), ("?a\r\nb", "./")],
)
def test_logging_in_leads_only_to_our_own_pages(site, stranger, then, goes_to):
    form = {"password": site.password, "then": then}
    reply = stranger.post("login", data=form, headers={"X-Forwarded-Proto": "https"})
    assert (reply.status_code, reply.headers["Location"]) == (303, goes_to)
    assert all(flag in reply.headers["Set-Cookie"] for flag in ("HttpOnly", "Secure", "SameSite=lax"))


def test_a_session_holds_on_a_replica_until_it_ends_or_the_password_changes(site):
    login = Login("one password", site.store)
    session = login.new_session(now=1000)
    assert Login("one password", site.store).in_session(session, now=2000)
    assert not Login("another password", site.store).in_session(session, now=2000)
    assert not login.in_session(session, now=1000 + SESSION_SECONDS)
    for forged in ("", "v1..", "v1.é.x", session.replace("v2.", "v2.9"), session[:-1]):
        assert not login.in_session(forged, now=2000)


def test_logging_out_ends_that_session_alone_on_every_replica_and_is_forgotten_in_time(site):
    login, replica = (Login("one password", site.store) for _ in range(2))
    mine, theirs = login.new_session(now=1000), login.new_session(now=1000)
    assert replica.in_session(RELEASED_COOKIE, now=2000)
    for cookie in (mine, RELEASED_COOKIE, "v2.99999999999.made.up"):
        login.end_session(cookie, now=2000)
        assert not replica.in_session(cookie, now=2000)
    assert replica.in_session(theirs, now=2000)
    assert len(site.store.notes.get("", "logged-out")) == 2
    login.end_session(login.new_session(now=10**7), now=10**7)
    assert len(site.store.notes.get("", "logged-out")) == 1


def test_guessing_is_slowed_for_that_address_and_that_minute(site):
    login = Login("one password", site.store)
    assert not any(login.accepts("guess", "a", now=0) for _ in range(GUESSES_A_MINUTE))
    with pytest.raises(TooManyGuesses):
        login.accepts("one password", "a", now=59)
    assert login.accepts("one password", "b", now=59)
    assert login.accepts("one password", "a", now=60)
