"""Certificates as people save them, and options that would not protect what they seem to."""

import textwrap

import pytest
from cryptography.hazmat.primitives import serialization as saving
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from harness.certificates import PEM, Anonymous
from harness.sessc import sessc
from security import desk

PKCS8, OLD = saving.PrivateFormat.PKCS8, saving.PrivateFormat.TraditionalOpenSSL
KEYS = {
    "rsa": rsa.generate_private_key(65537, 2048),
    "p256": ec.generate_private_key(ec.SECP256R1()),
    "p384": ec.generate_private_key(ec.SECP384R1()),
    "ed25519": ed25519.Ed25519PrivateKey.generate(),
}
PARAMETERS = "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
BEGIN = "-----BEGIN CERTIFICATE"


def saved(key, style=PKCS8, protection=None):
    return key.private_bytes(PEM, style, protection or saving.NoEncryption()).decode()


def backwards(chain):
    return "".join(BEGIN + part for part in reversed(chain.split(BEGIN)[1:]))


@pytest.mark.parametrize(
    ("kind", "style", "arrange"),
    [
        ("rsa", OLD, lambda chain, key: key + chain),
        ("rsa", PKCS8, lambda chain, key: f"Bag Attributes\n  friendlyName: é\n{chain}{key}"),
        ("p256", OLD, lambda chain, key: chain + PARAMETERS + key),
        ("p384", OLD, lambda chain, key: backwards(chain) + key),
        ("p256", PKCS8, lambda chain, key: "\ufeff" + (chain + key).replace("\n", " \r\n")),
        ("p256", PKCS8, lambda chain, key: textwrap.indent(chain + key, "    ")),
        ("ed25519", PKCS8, lambda chain, key: chain.strip() + key.strip()),
    ],
)
def test_a_certificate_and_its_key_in_one_file(front, ca, tmp_path, kind, style, arrange):
    chain = ca.issue("127.0.0.1", key=KEYS[kind]).cert.read_text()
    (tmp_path / "both.pem").write_bytes(arrange(chain, saved(KEYS[kind], style)).encode())
    (tmp_path / "proxy.toml").write_text('tls-cert = "both.pem"')
    _, connect, _ = front("http", f"--config={tmp_path}/proxy.toml", secured=["S"])
    assert connect(Anonymous(ca.file)).call("open", "k") == "ok"


@pytest.fixture
def refusal(write, tmp_path):
    def start(source, *options):
        done = sessc("run", write(source), "--role=S", *options, cwd=tmp_path, expect=2)
        assert not (tmp_path / ".sessc").exists()
        return done.stderr

    return start


def test_a_file_that_cannot_serve_is_named_with_its_fault(refusal, ca, server, tmp_path):
    chain, key = server.cert.read_text(), server.key.read_text()
    expired, weak = ca.issue("a", days=-1), ec.generate_private_key(ec.SECP521R1())
    locked = saving.BestAvailableEncryption(b"passphrase")
    for content, cause in [
        (chain, "no PEM private key"),
        (key, "no PEM certificate"),
        (chain + saved(KEYS["p256"]), "no certificate in it belongs to the key"),
        (expired.cert.read_text() + expired.key.read_text(), "the certificate expired at 2"),
        (chain + saved(KEYS["rsa"], PKCS8, locked), "has a passphrase"),
        (chain + saved(KEYS["rsa"], OLD, locked), "has a passphrase"),
        (chain + saved(weak), "the key is not RSA"),
        (chain + key[:100], "cut short"),
    ]:
        (tmp_path / "bad.pem").write_text(content)
        options = ["--listen=https://0", "--upstream=127.0.0.1:1", "--tls-cert=bad.pem"]
        error = refusal(desk.linked("http"), *options)
        assert error.startswith("error: bad.pem: ")
        assert cause in error


def test_options_that_would_protect_nothing(refusal, server, tmp_path):
    (tmp_path / "short").write_text("hunter2")
    cert, key, clients = server.server_options()
    for listen, options, cause in [
        ("https://0", [], "needs a certificate"),
        ("0", [cert, key], "--tls-cert would be shown to nobody"),
        ("0", [cert, key, clients], "--client-ca would check nobody"),
        ("https://0", [cert, key, "--identity=A=a"], "A has an --identity, which it cannot prove"),
        ("https://0", [cert, key, clients, "--identity=A=a"], "no certificate may play B"),
        ("0", ["--identity=Z=z"], "the roles are A, B, S"),
        ("0", ["--identity=A=CN=a"], "expected a DNS name"),
        ("0", ["--admin=0", "--admin-identity=a"], "--admin-identity needs --client-ca"),
        ("0", ["--admin=0", "--admin-token-file=short"], "16 or more"),
    ]:
        route = f"--route=S={listen},127.0.0.1:1"
        assert cause in refusal(desk.linked("http"), route, *options)


def test_nothing_private_listens_beyond_loopback_without_authentication(refusal, server, tmp_path):
    one_way = server.server_options()[:2]
    for scheme, options in [("", []), ("https://", one_way)]:
        anywhere = f"{scheme}0.0.0.0:0"
        routes = [f"--route=S={anywhere},-", "--route=A=0,-"]
        assert "the session wire needs mutual TLS" in refusal(desk.PROTOCOL, *routes, *options)
        admin = ["--route=S=0,127.0.0.1:1", f"--admin={anywhere}", *options]
        assert "needs --admin-token-file" in refusal(desk.linked("http"), *admin)
        done = sessc("broker", f"--listen={anywhere}", *options, cwd=tmp_path, expect=2)
        assert "the broker needs mutual TLS" in done.stderr
