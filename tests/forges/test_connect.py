import pytest

from flakebot.forges.connect import connect, web_address
from flakebot.model.errors import UserError


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" https://GitHub.com/\n", "https://github.com"),
        ("https://api.github.com", "https://github.com"),
        ("https://git.example.org/api/v3/", "https://git.example.org"),
        ("http://example.org:3000/gitea/api/v1", "http://example.org:3000/gitea"),
    ],
)
def test_an_address_is_taken_as_people_type_it(typed, meant):
    assert web_address(typed) == meant


@pytest.mark.parametrize(
    ("kind", "url", "credentials", "named"),
    [
        ("gitea", "example.org", {"token": "t"}, "web address"),
        ("gitea", "https://bot:hunter2@example.org", {"token": "t"}, "password"),
        ("gitea", "https://example.org", {}, "token"),
        ("gitea", "https://example.org", {"token": "hunter2\nx"}, "Copy it again"),
        ("github", "https://example.org", {"token": " "}, "token"),
        ("github", "https://example.org", {"app_id": "1"}, "both"),
        ("github", "https://example.org", {"app_id": "1", "app_key": "hunter2"}, "PEM"),
    ],
)
def test_wrong_settings_are_named_without_showing_a_secret(kind, url, credentials, named):
    with pytest.raises(UserError, match=named) as caught:
        connect(kind, url, **credentials)
    assert "hunter2" not in str(caught.value)
