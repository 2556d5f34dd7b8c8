"""A forge whose certificate comes from a private authority."""

import ipaddress
import os
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from flakebot.forges.connect import connect
from flakebot.forges.errors import RetryLater
from flakebot.model.errors import UserError
from flakebot.workspaces.sandboxed import FetchFailed, Mirror
from tests.support.github import serve


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context. Its certificate, which is its own authority, is in `ca.pem`."""
    for name in [name for name in os.environ if "SSL_C" in name or name.endswith("CA_BUNDLE")]:
        monkeypatch.delenv(name)
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=private"), timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(address, critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (tmp_path / "ca.pem").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key.pem").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    return context


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_one_variable_serves_the_api_downloads_and_git(github_world, tls, tmp_path, monkeypatch, variable):
    world, url = github_world, github_world.hub.serve_tls(tls)
    sha = world.commit({"a": "1"})
    run_id = world.end_ci(sha, log="It failed")
    mirror = Mirror(tmp_path / "mirror", f"{url}/{world.repo}.git", lambda: world.token)
    with pytest.raises(RetryLater, match="CERTIFICATE_VERIFY_FAILED"):
        connect("github", url, token=world.token).me()
    with pytest.raises(FetchFailed):
        mirror.tip("main")

    monkeypatch.setenv(variable, str(tmp_path / "ca.pem"))
    repo = connect("github", url, token=world.token).repo(world.repo)
    repo.save_log(repo.jobs(repo.run(run_id))[0], tmp_path / "log", 1000)
    assert "It failed" in (tmp_path / "log").read_text() and mirror.tip("main") == sha
    with serve(lambda *_: (200, {}, b'{"login": "bot"}'), tls) as gitea:
        assert connect("gitea", f"https://127.0.0.1:{gitea.server_port}", token="t").me().login == "bot"
        gitea.shutdown()


def test_a_file_that_is_missing_is_named(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "/no/such.pem")
    with pytest.raises(UserError, match=r"/no/such\.pem"):
        connect("gitea", "https://example.org", token="t")
