import hashlib
import hmac
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.forges.errors import BadSignature, MalformedPayload
from flakebot.forges.events import Commented, IssueChanged, PullChanged, Pushed, RunEnded
from flakebot.forges.payloads import BY_EVENT
from flakebot.forges.webhooks import read_delivery
from tests.support.github import serve
from tests.support.world import until

PUSH = {"ref": "refs/heads/a/b", "before": "0" * 40, "after": "1" * 40, "repository": {"full_name": "o/r"}}


def signed(event, body, secret="secret"):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    digest = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return {"X-GitHub-Event": event, "X-Hub-Signature-256": f"sha256={digest}"}, body


@pytest.fixture
def events(world):
    """Returns a function that waits for the events of one type."""
    deliveries = []
    server = serve(
        lambda method, path, query, headers, body: deliveries.append((headers, body)) or (204, {}, b"")
    )
    world.send_webhooks_to(f"http://127.0.0.1:{server.server_port}/webhook")

    def wait(kind, count):
        def arrived():
            read = (read_delivery(headers, body, world.secret) for headers, body in list(deliveries))
            found = [event for event in read if isinstance(event, kind)]
            return found if len(found) >= count else None

        return until(arrived, f"{count} of {kind.__name__}")

    yield wait
    server.shutdown()
    server.server_close()


def test_both_forges_deliveries_mean_the_same(world, events):
    sha = world.commit({"a": "1"})
    run_id = world.end_ci(sha)
    assert events(Pushed, 1) == [Pushed(world.repo, "main", "0" * 40, sha)]
    run = world.forge().repo(world.repo).run(run_id)
    assert events(RunEnded, 1) == [RunEnded(world.repo, run_id, sha, run.ended_at)]

    issue, pull = world.open_issue("Issue"), world.open_pull({"b": "1"})
    world.edit_comment(world.comment(issue, "first"), "edited")
    world.comment(pull.number, "second", by="reader")
    stated = [True, False] if world.kind == "gitea" else [None, None]
    comments = sorted(events(Commented, 2), key=lambda event: event.comment.id)
    assert [event.can_write for event in comments] == stated
    assert [(e.comment.number, e.comment.on_pull, e.comment.author) for e in comments] == [
        (issue, False, "writer"),
        (pull.number, True, "reader"),
    ]

    world.push(pull, {"b": "2"})
    events(PullChanged, 2)
    world.edit_issue(pull.number, body="Better")
    merged = world.merge(pull)
    changes = {event.action: event.pull for event in events(PullChanged, 4)}
    assert changes.keys() == {"opened", "pushed", "edited", "closed"}
    assert (changes["pushed"].head_sha, changes["closed"].merged_as) == (pull.sha, merged)

    world.close(issue)
    world.reopen(issue)
    assert set(events(IssueChanged, 2)) == {
        IssueChanged(world.repo, action, issue, "owner") for action in ("closed", "reopened")
    }
    (hook,) = world.forge("owner").repo(world.repo).hooks()
    assert (hook.active, hook.missing_events) == (True, ())


@pytest.mark.parametrize("signature", [None, "", "sha256=", "sha256=00", "sha256=é"])
def test_a_wrong_signature_is_refused_before_the_body_is_read(signature):
    headers = {"X-GitHub-Event": "push"} | ({} if signature is None else {"X-Hub-Signature-256": signature})
    with pytest.raises(BadSignature):
        read_delivery(headers, b"not json", "secret")


def test_with_no_secret_nothing_is_trusted():
    with pytest.raises(BadSignature):
        read_delivery(*signed("push", PUSH, secret=""), "")


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"payload=%7B%7D", "application/json"),
        (b"\xff", "JSON"),
        (b"[" * 100_000, "JSON"),
        ([], "object"),
        ({**PUSH, "after": "--upload-pack=x"}, "after"),
        ({**PUSH, "repository": None}, "repository"),
    ],
    ids=["form", "bytes", "deep", "list", "sha", "null"],
)
def test_a_malformed_payload_names_its_fault(body, named):
    with pytest.raises(MalformedPayload, match=named):
        read_delivery(*signed("push", body), "secret")


@pytest.mark.parametrize(
    ("event", "body"),
    [
        ("ping", {"zen": "."}),
        ("push", {**PUSH, "ref": "refs/tags/v1"}),
        ("push", {**PUSH, "after": "0" * 40}),
    ],
)
def test_deliveries_of_no_use_are_no_event(event, body):
    assert read_delivery(*signed(event, body), "secret") is None


ANYTHING = st.recursive(st.none() | st.integers() | st.text(max_size=5), st.lists, max_leaves=3)


@given(st.sampled_from(sorted(BY_EVENT)), st.sampled_from(sorted(PUSH)), ANYTHING)
def test_a_damaged_payload_is_read_or_refused_and_never_crashes(event, key, value):
    try:
        read = read_delivery(*signed(event, {**PUSH, key: value}), "secret")
    except MalformedPayload:
        return
    assert (event, key, read) == ("push", "ref", None)
