import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakebot.forges import transfer
from flakebot.forges.errors import BadCredentials, Moved, NotFound, RateLimited, Refused, RetryLater


@pytest.mark.parametrize(
    ("status", "headers", "text", "kind", "after"),
    [
        (429, {}, "", RateLimited, 60),
        (429, {"retry-after": "7"}, "", RateLimited, 7),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1090"}, "", RateLimited, 90),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "5"}, "", RateLimited, 1),
        (403, {}, "You have exceeded a secondary rate limit", RateLimited, 60),
        (403, {"x-ratelimit-remaining": "9", "x-ratelimit-reset": "1090"}, "Not accessible", Refused, None),
        (503, {"retry-after": "Wed, 21 Oct 2026 07:28:00 GMT"}, "", RetryLater, 10),
        (401, {}, "", BadCredentials, 60),
        (410, {}, "", NotFound, None),
        (301, {"location": "https://elsewhere"}, "", Moved, None),
        (422, {}, "", Refused, None),
    ],
)
def test_a_failed_reply_says_what_to_do(status, headers, text, kind, after):
    error = transfer.failure("GET /x", status, headers, text, now=1000)
    assert (type(error), getattr(error, "after", None)) == (kind, after)


@given(st.lists(st.text("ab\n", max_size=30).map(str.encode), max_size=8), st.integers(1, 40))
def test_a_long_log_keeps_its_last_whole_lines(chunks, limit):
    whole = b"".join(chunks)
    with tempfile.TemporaryDirectory() as folder:
        transfer.save_end(iter(chunks), Path(folder, "log"), limit)
        kept = Path(folder, "log").read_bytes()
    assert kept == (whole if len(whole) <= limit else whole[-limit:].partition(b"\n")[2])


def test_a_broken_download_leaves_nothing(tmp_path):
    def broken():
        yield b"half"
        raise RetryLater("the connection was lost")

    with pytest.raises(RetryLater):
        transfer.save(broken(), tmp_path / "zip")
    assert not list(tmp_path.iterdir())
