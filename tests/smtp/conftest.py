import smtplib

import pytest

from harness.process import PATIENCE
from harness.proxy import Proxy
from harness.sessc import ROOT, binary
from smtp.mail_server import MailServer


@pytest.fixture
def server(own):
    return own(MailServer())


@pytest.fixture
def monitor(own, tmp_path):
    def monitor(server, *options, role="Client"):
        command = [binary("sessc"), "run", ROOT / "protocols/smtp/smtp.scr", f"--role={role}"]
        return own(Proxy(command, {"Server": server.address}, tmp_path / "proxy", options))

    return monitor


@pytest.fixture
def connect(own):
    """An `smtplib` client that has said EHLO."""

    def connect(address):
        host, port = address.split(":")
        client = own(smtplib.SMTP(host, int(port), "client.test", PATIENCE))
        assert client.ehlo()[0] == 250
        return client

    return connect
