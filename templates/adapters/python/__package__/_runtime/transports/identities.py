"""Which roles a certificate may play, and who its holder then is."""

from collections.abc import Iterable, Mapping

_SPIFFE = "spiffe://"

Identities = Mapping[str, str | Iterable[str]]


class Denied(Exception):
    """The other end may not play the role that it greets as."""


def _fits(pattern: str, name: str) -> bool:
    if pattern == "*":
        return True
    if pattern.startswith(_SPIFFE):
        start = pattern[:-1]
        return name.startswith(start) and name != start if pattern[-2:] == "/*" else name == pattern
    pattern = pattern.lower().removesuffix(".")
    if pattern.startswith("*."):
        return not name.startswith(_SPIFFE) and name.partition(".")[2] == pattern[2:]
    return name == pattern


class Roles:
    """With no identities, every certificate may play every role."""

    def __init__(self, identities: Identities) -> None:
        self._patterns = {
            role: [names] if isinstance(names, str) else list(names)
            for role, names in identities.items()
        }

    def are_tied(self) -> bool:
        return bool(self._patterns)

    def owner(self, role: str, certificate: Mapping[str, Iterable[bytes]]) -> str:
        """The names that fit, which outlast a renewal. `certificate` is gRPC's auth context."""

        def texts(name: str) -> list[str]:
            return [it.decode(errors="replace") for it in certificate.get(name, [])]

        if not texts("x509_pem_cert"):
            raise Denied(f"{role} needs a client certificate")
        patterns = self._patterns.get(role, []) if self._patterns else ["*"]
        ids = [uri for uri in texts("peer_uri") if uri.startswith(_SPIFFE)]
        dns = sorted({name.lower() for name in texts("peer_dns")})
        # SPIFFE allows one id, and a certificate with more has none.
        for names in (ids if len(ids) == 1 else [], dns):
            if fitting := [name for name in names if any(_fits(it, name) for it in patterns)]:
                return ", ".join(fitting)
        if "*" not in patterns:
            raise Denied(f"this certificate may not play {role}")
        return f"subject {texts('x509_subject')}"
