"""aiosmtpd on a free port, with a few addresses and bodies that it refuses."""

from typing import Any, Self

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, AuthResult, Envelope, Session

from harness.process import free_address

PASSWORD = "open sesame"


class MailServer:
    def __init__(self, **tls: Any) -> None:
        # Sender, recipients and content.
        self.mails: list[tuple[str | None, list[str], bytes | str | None]] = []
        self.address = free_address()
        host, port = self.address.split(":")
        self._controller = Controller(
            self,
            hostname=host,
            port=int(port),
            server_hostname="mail.test",
            authenticator=self._authenticate,
            auth_require_tls=False,
            **tls,
        )

    def _authenticate(self, *arguments: Any) -> AuthResult:
        return AuthResult(success=arguments[-1].password == PASSWORD.encode(), handled=False)

    async def handle_MAIL(
        self, server: SMTP, session: Session, envelope: Envelope, address: str, options: list[str]
    ) -> str:
        if address.startswith("banned"):
            return "550 not from you"
        if address.startswith("late"):
            assert server.transport
            server.loop.call_soon(server.transport.close)
            return "421 shutting down"
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(
        self, server: SMTP, session: Session, envelope: Envelope, address: str, options: list[str]
    ) -> str:
        if address.startswith("nobody"):
            return "550-no such user\r\n550 try another"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        if b"spam" in (envelope.original_content or b""):
            return "554 no, thanks"
        self.mails.append((envelope.mail_from, envelope.rcpt_tos, envelope.content))
        return "250 queued"

    def __enter__(self) -> Self:
        self._controller.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._controller.stop()
