"""Authorities and certificates, as files and as each client library wants them."""

import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from itertools import count
from pathlib import Path
from typing import Any

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM

_numbers = count()


@dataclass
class Holder:
    """One certificate with its key, and the authority that its holder trusts."""

    cert: Path
    key: Path
    ca: Path

    def options(self) -> list[str]:
        """For a proxy that shows it, and asks the same of everybody."""
        return [*self.server_options(), f"--upstream-ca={self.ca}"]

    def server_options(self) -> list[str]:
        return [f"--tls-cert={self.cert}", f"--tls-key={self.key}", f"--client-ca={self.ca}"]

    def context(self, side: int = ssl.PROTOCOL_TLS_CLIENT) -> ssl.SSLContext:
        context = ssl.SSLContext(side)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(self.ca)
        context.load_cert_chain(self.cert, self.key)
        return context

    def channel_credentials(self) -> grpc.ChannelCredentials:
        parts = (self.ca, self.key, self.cert)
        return grpc.ssl_channel_credentials(*(part.read_bytes() for part in parts))

    def server_credentials(self) -> grpc.ServerCredentials:
        own = (self.key.read_bytes(), self.cert.read_bytes())
        return grpc.ssl_server_credentials([own], self.ca.read_bytes(), require_client_auth=True)


@dataclass
class Anonymous:
    """A client that trusts an authority, and has no certificate."""

    ca: Path

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.ca)
        return context

    def channel_credentials(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(self.ca.read_bytes())


class Authority:
    """Issues through an intermediate, so that every certificate is a chain."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        root_key, self._key = _new_key(), _new_key()
        may_issue = x509.BasicConstraints(ca=True, path_length=None)
        root = _certify(root_key, None, root_key, [may_issue])
        self._issuer = _certify(self._key, root, root_key, [may_issue])
        self.file = self._write(root.public_bytes(PEM))

    def issue(self, *names: str, key: Any = None, days: int = 1, is_ca: bool = False) -> Holder:
        """A name is a DNS name, a SPIFFE id or 127.0.0.1. It expires in so many days."""
        key = key or _new_key()
        alternatives = [x509.SubjectAlternativeName(map(_general_name, names))] if names else []
        extensions = [*alternatives, x509.BasicConstraints(ca=is_ca, path_length=None)]
        leaf = _certify(key, self._issuer, self._key, extensions, days)
        chain = leaf.public_bytes(PEM) + self._issuer.public_bytes(PEM)
        plain = serialization.NoEncryption()
        private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, plain)
        return Holder(self._write(chain), self._write(private), self.file)

    def _write(self, content: bytes) -> Path:
        path = self._folder / f"{next(_numbers)}.pem"
        path.write_bytes(content)
        return path


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _general_name(name: str) -> x509.GeneralName:
    if name.startswith("spiffe://"):
        return x509.UniformResourceIdentifier(name)
    return x509.IPAddress(ip_address(name)) if name[0].isdigit() else x509.DNSName(name)


def _certify(
    key: Any,
    issuer: x509.Certificate | None,
    issuer_key: Any,
    extensions: list[Any],
    days: int = 1,
) -> x509.Certificate:
    subject, now = x509.Name.from_rfc4514_string(f"CN=test {next(_numbers)}"), datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer.subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(days=7),
        now + timedelta(days=days),
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=True)
    return builder.sign(issuer_key, hashes.SHA256())
